"""How each of a sampler's settings is checked, written and read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit._core import ffi, lib

from ._arrays import (
    FLOAT,
    INT32,
    float32s,
    from_buffer,
    token_ids,
)
from ._diversity import store_diversity
from ._errors import ArgumentError, check, choice, listed, real
from ._library import MAX_HISTORY, PARAMETERS, STAGES, Parameter, as_typed

if TYPE_CHECKING:
    from ._sampler import Sampler


@dataclass(frozen=True)
class Setting:
    """`write` and `read` are called with the sampler's lock held."""

    meaning: str
    default: Any
    write: Callable[["Sampler", Any], None]
    read: Callable[["Sampler"], Any]


def _number(index: int, parameter: Parameter) -> Setting:
    def write(sampler: "Sampler", value: Any) -> None:
        status = lib.lk_sampler_set(sampler._c, index, real(parameter.name, value))
        check(status, f"{parameter.name} must be {parameter.range}, not {value!r}")

    def read(sampler: "Sampler") -> float:
        value = ffi.new("double *")
        check(lib.lk_sampler_get(sampler._c, index, value))
        return as_typed(parameter, value[0])

    return Setting(f"{parameter.meaning} ({parameter.range})", parameter.default, write, read)


def _write_order(sampler: "Sampler", names: Any) -> None:
    if isinstance(names, str):
        raise TypeError(f"order must be a list of stages, such as [{names!r}]")
    stages = [choice("stage", name, STAGES) for name in listed("order", names, "stages")]
    check(lib.lk_sampler_set_order(sampler._c, stages, len(stages)), "order lists a stage twice")


def _read_order(sampler: "Sampler") -> tuple[str, ...]:
    stages = ffi.new("lk_stage[]", len(STAGES))
    for position in range(len(STAGES)):
        check(lib.lk_sampler_get_order(sampler._c, position, stages + position))
    return tuple(STAGES[stage] for stage in stages)


def _remembered(name: str, meaning: str, store: Callable[["Sampler", str, Any], Any]) -> Setting:
    """A setting that C cannot give back. `store` returns a frozen copy, and takes None for off."""

    def write(sampler: "Sampler", value: Any) -> None:
        sampler._remembered[name] = store(sampler, name, value)

    return Setting(meaning, None, write, lambda sampler: sampler._remembered.get(name))


def _store_bias(sampler: "Sampler", name: str, bias: Any) -> Mapping[int, float] | None:
    if bias is not None and not isinstance(bias, Mapping):
        raise TypeError("bias must map token ids to numbers, as in {42: -1.5}")
    bias = dict(bias or {})
    ids = token_ids(list(bias), "the ids in bias", sampler.vocab)
    values = [real("a bias", value) for value in bias.values()]
    narrow = from_buffer(FLOAT, float32s(values, name))
    status = lib.lk_sampler_set_bias(sampler._c, from_buffer(INT32, ids), narrow, len(ids))
    check(status, "a bias must not be NaN")
    return MappingProxyType(dict(zip(ids.tolist(), values, strict=True))) if bias else None


def _store_ids(function: Any, sampler: "Sampler", name: str, value: Any) -> tuple[int, ...] | None:
    vocab = None if name == "source" else sampler.vocab
    ids = token_ids(() if value is None else value, name, vocab)
    # C takes an empty list for no list, which here would allow every token.
    if name == "allowed_ids" and value is not None and len(ids) == 0:
        raise ArgumentError("allowed_ids is empty; pass None to allow every token")
    check(function(sampler._c, from_buffer(INT32, ids), len(ids)))
    return tuple(ids.tolist()) or None


def _store_sequences(
    function: Any, sampler: "Sampler", name: str, value: Any
) -> tuple[tuple[int, ...], ...] | None:
    sequences = []
    for sequence in () if value is None else listed(name, value, "lists of token ids"):
        if not hasattr(sequence, "__len__") or getattr(sequence, "ndim", 1) == 0:
            raise TypeError(f"{name} must be a list of lists of token ids, as in [[7], [8, 9]]")
        sequences.append(token_ids(sequence, name, sampler.vocab))
    tokens = from_buffer(INT32, np.concatenate([np.empty(0, np.int32), *sequences]))
    status = function(sampler._c, tokens, list(map(len, sequences)), len(sequences))
    check(status, f"each of {name} needs a token, and together they may have {MAX_HISTORY}")
    return tuple(tuple(sequence.tolist()) for sequence in sequences) or None


_REMEMBERED: dict[str, tuple[str, Callable[["Sampler", str, Any], Any]]] = {
    "bias": ("Added to these tokens' logits; -inf bans and +inf forces", _store_bias),
    "allowed_ids": ("Bans all other tokens", partial(_store_ids, lib.lk_sampler_set_allowed)),
    "stop_tokens": (
        "Banned while the output is shorter than min_tokens",
        partial(_store_ids, lib.lk_sampler_set_stop_tokens),
    ),
    "source": (
        "The document whose n-grams source_ngram_size bans",
        partial(_store_ids, lib.lk_sampler_set_source),
    ),
    "banned_sequences": (
        "Each bans its last token when its other tokens end the history",
        partial(_store_sequences, lib.lk_sampler_set_banned_sequences),
    ),
    "dry_breakers": (
        "Token sequences that end DRY's matches",
        partial(_store_sequences, lib.lk_sampler_set_dry_breakers),
    ),
    "diversity": ("A Diversity: penalises tokens that resemble recent output", store_diversity),
}

SETTINGS: dict[str, Setting] = {
    **{each.name: _number(index, each) for index, each in enumerate(PARAMETERS.values())},
    "order": Setting(
        "These stages run first, and the rest in default order", STAGES, _write_order, _read_order
    ),
    **{name: _remembered(name, meaning, store) for name, (meaning, store) in _REMEMBERED.items()},
}
