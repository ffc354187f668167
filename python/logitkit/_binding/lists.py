"""A sampler's lists of tokens, between Python's forms and the flat arrays of lk_token_list.

A server sets thousands of entries for each request, so the usual forms need no loop in Python.
"""

import array
import math
from collections.abc import Mapping
from itertools import chain
from operator import attrgetter, itemgetter
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import c, require
from .arrays import Ids, as_numpy, float32s, token_ids
from .c import ffi
from .errors import ArgumentError
from .library import MAX_HISTORY


class TokenList(NamedTuple):
    tokens: Ids = np.empty(0, np.int32)  # the sequences, if it has any, end to end
    lengths: NDArray[np.uintp] | None = None  # of each sequence
    values: NDArray[Any] | None = None  # for each token or sequence

    @classmethod
    def from_c(cls, found: Any) -> "TokenList":
        if not found.tokens:
            return cls()
        lengths = c.copied(found.lengths, found.n, np.uintp) if found.lengths else None
        values = c.copied(found.values, found.n, np.float32) if found.values else None
        count = found.n if lengths is None else int(lengths.sum())
        return cls(c.copied(found.tokens, count, np.int32).clip(-1), lengths, values)

    def to_c(self, name: str) -> list[tuple[Any, ...]]:
        """cffi takes this for an `lk_token_list *`. It keeps its arrays alive."""
        tokens, lengths, values = self
        if values is not None and np.isnan(values := float32s(values, name)).any():
            raise ArgumentError(f"a value in {name} is NaN")
        n = len(tokens if lengths is None else lengths)
        c_lengths = ffi.NULL if lengths is None else ffi.from_buffer("size_t[]", lengths)
        return [(c.pointer(tokens if n else None), n, c_lengths, c.pointer(values))]

    def to_python(self) -> Any:
        """Immutable: ids, sequences, a mapping of ids to values, or pairs of sequence and value."""
        items: Any = tuple(self.tokens.tolist())
        if self.lengths is not None:
            ends = self.lengths.cumsum().tolist()
            items = tuple(items[start:end] for start, end in zip([0, *ends], ends, strict=False))
        if self.values is not None:
            as_written = map(float, self.values.astype(str))  # 0.1, for the float32 nearest to it
            items = tuple(zip(items, as_written, strict=True))
            items = MappingProxyType(dict(items)) if self.lengths is None else items
        return items or None


def ids(value: Any, name: str, vocab: int) -> TokenList:
    tokens = token_ids(value, name, None if name == "source" else vocab)  # it may hold padding
    if name == "allowed_ids" and len(tokens) == 0:
        raise ArgumentError("allowed_ids is empty; pass None to allow every token")
    return TokenList(tokens)


def biases(value: Any, name: str, vocab: int) -> TokenList:
    if isinstance(value, Mapping):
        keys, values = _keys(list(value)), _bias_values(list(value.values()))
    # Two lists could as well be two (id, bias) pairs, so only arrays will do.
    elif type(value) is tuple and len(value) == 2 and all(hasattr(x, "dtype") for x in value):
        keys, values = value[0], as_numpy(value[1], "the values in bias")
    else:
        wanted = "map token ids to numbers, as in {42: -1.5}, or be a tuple of two arrays"
        raise TypeError(f"{name} must {wanted}")
    tokens = token_ids(keys, "the ids in bias", vocab)
    if values.shape != tokens.shape or values.dtype.kind not in "fiu":
        found = f"{values.dtype} in the shape {values.shape}"
        raise ArgumentError(f"bias has {len(tokens)} ids, and needs as many numbers, not {found}")
    return TokenList(tokens, None, values.astype(np.float64))


def sequences(value: Any, name: str, vocab: int) -> TokenList:
    if getattr(value, "ndim", None) == 2:
        tokens, lengths = value.reshape(-1), np.full(len(value), value.shape[1], np.uintp)
    else:
        each = require.list_of("lists of token ids", name, value)
        if (tokens := _joined_quickly(each)) is None:
            each = [_sequence(sequence, name, vocab) for sequence in each]
            tokens = np.concatenate(each)
        lengths = np.fromiter(map(len, each), np.uintp, len(each))
    if not lengths.all() or lengths.sum() > MAX_HISTORY:
        raise ArgumentError(f"each of {name} needs a token, and they may have {MAX_HISTORY} in all")
    return TokenList(token_ids(tokens, name, vocab), lengths)


def biased_sequences(value: Any, name: str, vocab: int) -> TokenList:
    """From pairs, as transformers has them, or from a mapping."""
    pairs = require.list_of("pairs", name, value.items() if isinstance(value, Mapping) else value)
    if not (_types(pairs) <= {list, tuple} and set(map(len, pairs)) <= {2}):
        raise TypeError(f"{name} must be a list of pairs, as in [([7, 8], -1.5)]")
    values = _bias_values(list(map(itemgetter(1), pairs)))
    return sequences(list(map(itemgetter(0), pairs)), name, vocab)._replace(values=values)


def utf8_fragments(value: Any, name: str, vocab: int) -> TokenList:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a mapping, as from logitkit.utf8_fragments(tokenizer)")
    if not set(value.values()) <= set(range(-3, 4)):
        raise ArgumentError(f"each value of {name} must be a whole number from -3 to 3")
    tokens = token_ids(list(value), f"the ids in {name}", vocab)
    return TokenList(tokens, None, np.fromiter(value.values(), np.float32))


def _types(items: Any) -> set[type]:
    return set(map(type, items))


def _packed(items: list[Any]) -> NDArray[np.int64] | None:
    """None unless all are integers. This takes half as long as NumPy's search for their type."""
    try:
        return np.asarray(array.array("q", items))
    except (TypeError, OverflowError):
        return None


def _keys(keys: list[Any]) -> Any:
    kinds = _types(keys)
    if str in kinds:  # JSON writes each id as a string
        try:
            return list(map(int, keys if len(kinds) == 1 else map(str, keys)))
        except ValueError as error:
            raise TypeError(f"bias needs ids as its keys; tokenize text first ({error})") from None
    return packed if kinds == {int} and (packed := _packed(keys)) is not None else keys


def _bias_values(values: list[Any]) -> NDArray[np.float64]:
    if not _types(values) <= {float, int, np.float32, np.float64}:
        values = list(map(_bias_value, values))
    try:
        return np.fromiter(values, np.float64, len(values))
    except OverflowError:
        raise ArgumentError("a bias is too large for a float") from None


def _bias_value(value: Any) -> float:
    if value is False or value is np.False_:  # llama.cpp's spelling of a ban
        return -math.inf
    if value is True or value is np.True_:
        raise TypeError("a bias must be a number, or False to ban its token, not True")
    return require.number("a bias", value)


def _joined_quickly(each: list[Any]) -> Any:
    """The tokens, if the sequences are all plain lists or all flat arrays of one type."""
    kinds, form = _types(each), attrgetter("ndim", "dtype")
    if kinds <= {list, tuple} and sum(map(len, each)) <= MAX_HISTORY:
        return _packed(list(chain.from_iterable(each)))
    if kinds == {np.ndarray} and set(map(form, each)) == {(1, each[0].dtype)}:
        return np.concatenate(each)
    return None


def _sequence(sequence: Any, name: str, vocab: int) -> Ids:
    if not hasattr(sequence, "__len__") or getattr(sequence, "ndim", 1) == 0:
        raise TypeError(f"{name} must be a list of lists of token ids, as in [[7], [8, 9]]")
    return token_ids(sequence, name, vocab)
