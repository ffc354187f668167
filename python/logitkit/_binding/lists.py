"""A request's long lists as flat arrays, with no loop in Python over their usual forms."""

import array
import math
from collections.abc import Mapping
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Ids, token_ids, widened
from .errors import ArgumentError, listed, real
from .library import MAX_HISTORY

_form = attrgetter("ndim", "dtype")


def _types(items: Any) -> set[type]:
    return set(map(type, items))


def _packed(items: list[Any]) -> NDArray[np.int64] | None:
    """None unless all are integers. This takes half as long as NumPy's search for their type."""
    try:
        return np.asarray(array.array("q", items))
    except (TypeError, OverflowError):
        return None


def bias_arrays(bias: Any, vocab: int) -> tuple[Ids, NDArray[np.float64]]:
    """Distinct ids and their biases, from a mapping or from a pair of arrays."""
    if isinstance(bias, Mapping):
        keys, values = _keys(list(bias)), _values(list(bias.values()))
    # Two lists could as well be two (id, bias) pairs, so only arrays will do.
    elif type(bias) is tuple and len(bias) == 2 and all(hasattr(x, "dtype") for x in bias):
        keys, values = bias[0], widened(bias[1], "the values in bias")
    else:
        raise TypeError(
            "bias must map token ids to numbers, as in {42: -1.5}, or be a tuple of two arrays"
        )
    ids = token_ids(keys, "the ids in bias", vocab)
    if values.shape != ids.shape or values.dtype.kind not in "fiu":
        found = f"{values.dtype} in the shape {values.shape}"
        raise ArgumentError(f"bias has {len(ids)} ids, and needs as many numbers, not {found}")
    if np.isnan(values).any():
        raise ArgumentError("a bias must not be NaN")
    return _merged(ids, values.astype(np.float64))


def _keys(keys: list[Any]) -> Any:
    """JSON writes each id as a string."""
    kinds = _types(keys)
    if kinds == {int} and (ids := _packed(keys)) is not None:
        return ids
    if str not in kinds:
        return keys
    try:
        if len(kinds) == 1:
            return list(map(int, keys))
        return [int(key) if isinstance(key, str) else key for key in keys]
    except ValueError as error:
        raise TypeError(f"the keys of bias must be ids; tokenize text first ({error})") from None


def _values(values: list[Any]) -> NDArray[np.float64]:
    if not _types(values) <= {float, int, np.float32, np.float64}:
        values = list(map(_value, values))
    try:
        return np.fromiter(values, np.float64, len(values))
    except OverflowError:
        raise ArgumentError("a bias is too large for a float") from None


def _value(value: Any) -> float:
    if value is False or value is np.False_:  # llama.cpp's spelling of a ban
        return -math.inf
    if value is True or value is np.True_:
        raise TypeError("a bias must be a number, or False to ban its token, not True")
    return real("a bias", value)


def _merged(ids: Ids, values: NDArray[np.float64]) -> tuple[Ids, NDArray[np.float64]]:
    """A repeated id's biases add up, and a ban wins."""
    ascending = np.sort(ids)
    if (ascending[1:] != ascending[:-1]).all():
        return ids, values
    distinct, places = np.unique(ids, return_inverse=True)
    sums = np.bincount(places, values).astype(np.float64)
    sums[places[values == -math.inf]] = -math.inf
    return distinct, sums


def sequence_arrays(value: Any, name: str, vocab: int) -> tuple[Ids, NDArray[np.uintp]]:
    """All sequences' tokens end to end, and their lengths."""
    if getattr(value, "ndim", None) == 2:
        tokens, lengths = value.reshape(-1), np.full(len(value), value.shape[1], np.uintp)
    else:
        sequences = listed(name, value, "lists of token ids")
        tokens = _joined(sequences)
        if tokens is None:
            sequences = [_sequence(each, name, vocab) for each in sequences]
            tokens = np.concatenate(sequences)
        lengths = np.fromiter(map(len, sequences), np.uintp, len(sequences))
    if not lengths.all() or lengths.sum() > MAX_HISTORY:
        raise ArgumentError(f"each of {name} needs a token, and all may have {MAX_HISTORY}")
    return token_ids(tokens, name, vocab), lengths


def biased_sequences(value: Any, vocab: int) -> tuple[Ids, NDArray[np.uintp], NDArray[np.float64]]:
    """Tokens, lengths and biases, from pairs as transformers has them, or from a mapping."""
    name = "sequence_bias"
    pairs = listed(name, value.items() if isinstance(value, Mapping) else value, "pairs")
    if not (_types(pairs) <= {list, tuple} and set(map(len, pairs)) <= {2}):
        raise TypeError(f"{name} must be a list of pairs, as in [([7, 8], -1.5)]")
    values = _values(list(map(itemgetter(1), pairs)))
    if np.isnan(values).any():
        raise ArgumentError("a bias must not be NaN")
    return *sequence_arrays(list(map(itemgetter(0), pairs)), name, vocab), values


def _joined(sequences: list[Any]) -> Any:
    """The tokens, if the sequences are all plain lists or all flat arrays of one type."""
    kinds = _types(sequences)
    if kinds <= {list, tuple} and sum(map(len, sequences)) <= MAX_HISTORY:
        return _packed(list(chain.from_iterable(sequences)))
    if kinds == {np.ndarray} and set(map(_form, sequences)) == {(1, sequences[0].dtype)}:
        return np.concatenate(sequences)
    return None


def _sequence(sequence: Any, name: str, vocab: int) -> Ids:
    if not hasattr(sequence, "__len__") or getattr(sequence, "ndim", 1) == 0:
        raise TypeError(f"{name} must be a list of lists of token ids, as in [[7], [8, 9]]")
    return token_ids(sequence, name, vocab)
