"""How each of a sampler's settings is checked, written and read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from logitkit._core import ffi, lib

from ._arrays import FLOAT, INT32, SIZE, float32s, float32s_in_place, from_buffer, token_ids
from ._borrowed import Borrowed
from ._diversity import Diversity
from ._errors import ArgumentError, check, choice, listed, real
from ._library import PARAMETERS, STAGES, Parameter, as_stored, as_typed
from ._lists import bias_arrays, sequence_arrays
from ._stages import describe, stages_in
from ._watermark import Watermark

if TYPE_CHECKING:
    from ._sampler import Sampler


class Change(NamedTuple):
    """A value that has been checked, so that its calls can only run out of memory. A sampler keeps
    those whose value C cannot give back, and with them all that C points to."""

    calls: list[tuple[Any, ...]]  # each a C function, and its arguments after the sampler
    value: Callable[[], Any] | None = None
    borrowed: Borrowed | None = None
    kept: object = None


def check_borrowed(remembered: Mapping[str, Change]) -> None:
    """Before a step: are the arrays that it will read in place still there?"""
    for change in remembered.values():
        if change.borrowed:
            change.borrowed.check()


@dataclass(frozen=True)
class Setting:
    """`prepare` changes nothing. It and `read` are called with the sampler's lock held."""

    meaning: str
    default: Any
    prepare: Callable[["Sampler", Any], Change]
    read: Callable[["Sampler"], Any]


def _number(index: int, parameter: Parameter) -> Setting:
    def prepare(sampler: "Sampler", value: Any) -> Change:
        number = as_stored(parameter, real(parameter.name, value))
        fits = number.is_integer() if parameter.whole else not _misleads(value, parameter)
        if not (fits and parameter.least <= number <= parameter.greatest):
            raise ArgumentError(f"{parameter.name} must be {parameter.range}, not {value!r}")
        return Change([(lib.lk_sampler_set, index, number)])

    def read(sampler: "Sampler") -> float:
        value = ffi.new("double *")
        check(lib.lk_sampler_get(sampler._c, index, value))
        return as_typed(parameter, value[0])

    return Setting(f"{parameter.meaning} ({parameter.range})", parameter.default, prepare, read)


def _misleads(value: Any, parameter: Parameter) -> bool:
    """top_p=False means "off" to its writer, and as a number would keep only the best token."""
    return isinstance(value, bool | np.bool_) and not value and parameter.default != 0


def _prepare_order(sampler: "Sampler", names: Any) -> Change:
    if isinstance(names, str):
        raise TypeError(f"order must be a list of stages, such as [{names!r}]")
    stages = [choice("stage", name, STAGES) for name in listed("order", names, "stages")]
    if len(set(stages)) < len(stages):
        raise ArgumentError("order lists a stage twice")
    return Change([(lib.lk_sampler_set_order, stages, len(stages))])


def _read_order(sampler: "Sampler") -> tuple[str, ...]:
    stages = ffi.new("lk_stage[]", len(STAGES))
    for position in range(len(STAGES)):
        check(lib.lk_sampler_get_order(sampler._c, position, stages + position))
    return tuple(STAGES[stage] for stage in stages)


_Prepare: TypeAlias = Callable[["Sampler", str, Any], Change]


def _remembered(name: str, meaning: str, prepare: _Prepare) -> Setting:
    """A setting that C cannot give back. None is off, and long lists are built only when read."""

    def read(sampler: "Sampler") -> Any:
        change = sampler._remembered.get(name)
        return change.value() if change and change.value else None

    return Setting(meaning, None, lambda sampler, value: prepare(sampler, name, value), read)


def _bias(sampler: "Sampler", name: str, bias: Any) -> Change:
    ids, values = bias_arrays({} if bias is None else bias, sampler.vocab)

    def frozen() -> Mapping[int, float] | None:
        pairs = zip(ids.tolist(), values.tolist(), strict=True)
        return MappingProxyType(dict(pairs)) if len(ids) else None

    arrays = from_buffer(INT32, ids), from_buffer(FLOAT, float32s(values, name))
    return Change([(lib.lk_sampler_set_bias, *arrays, len(ids))], cache(frozen))


def _dense_bias(sampler: "Sampler", name: str, value: Any) -> Change:
    if value is None:
        return Change([(lib.lk_sampler_set_dense_bias, ffi.NULL)], lambda: None)
    value = float32s(value, name) if isinstance(value, list | tuple) else value
    array = float32s_in_place(value, name)
    if len(array) < sampler.vocab:
        raise ArgumentError(
            f"there are {sampler.vocab} tokens, but {name} has {len(array)} numbers"
        )
    call = lib.lk_sampler_set_dense_bias, from_buffer(FLOAT, array)
    return Change([call], lambda: value, Borrowed(array, "numbers of a dense_bias"))


def _ids(function: Any, sampler: "Sampler", name: str, value: Any) -> Change:
    ids = token_ids(
        () if value is None else value, name, None if name == "source" else sampler.vocab
    )
    # C takes an empty list for no list, which here would allow every token.
    if name == "allowed_ids" and value is not None and len(ids) == 0:
        raise ArgumentError("allowed_ids is empty; pass None to allow every token")
    frozen = cache(lambda: tuple(ids.tolist()) or None)
    return Change([(function, from_buffer(INT32, ids), len(ids))], frozen)


def _sequences(function: Any, sampler: "Sampler", name: str, value: Any) -> Change:
    tokens, lengths = sequence_arrays(() if value is None else value, name, sampler.vocab)

    def frozen() -> tuple[tuple[int, ...], ...] | None:
        flat, ends = tuple(tokens.tolist()), lengths.cumsum().tolist()
        return tuple(flat[start:end] for start, end in zip([0, *ends], ends, strict=False)) or None

    arrays = from_buffer(INT32, tokens), from_buffer(SIZE, lengths)
    return Change([(function, *arrays, len(lengths))], cache(frozen))


def _diversity(sampler: "Sampler", name: str, value: Any) -> Change:
    if value is None:
        return Change([(lib.lk_sampler_set_diversity, ffi.NULL)], lambda: None)
    if not isinstance(value, Diversity):
        raise TypeError(f"{name} must be a Diversity or None, not {type(value).__name__}")
    settings = value._for_vocab(sampler.vocab)
    return Change([(lib.lk_sampler_set_diversity, settings)], lambda: value, value._borrowed)


def _watermark(sampler: "Sampler", name: str, value: Any) -> Change:
    if not isinstance(value, Watermark | None):
        raise TypeError(f"{name} must be a Watermark or None, not {type(value).__name__}")
    return Change(
        [(lib.lk_sampler_set_watermark, value._c() if value else ffi.NULL)], lambda: value
    )


def _stages(sampler: "Sampler", name: str, value: Any) -> Change:
    stages = stages_in(() if value is None else value)
    described = [describe(stage, on=False) for stage in SETTINGS[name].read(sampler) or ()]
    described += [describe(stage, on=True) for stage in stages]
    calls = [(lib.lk_sampler_set_stage, c) for c, _ in described]
    return Change(calls, lambda: stages or None, kept=described)


_REMEMBERED: dict[str, tuple[str, _Prepare]] = {
    "bias": ("Added to these tokens' logits; -inf bans and +inf forces", _bias),
    "dense_bias": ("A float32 for each token, read in place and added to its logit", _dense_bias),
    "allowed_ids": ("Bans all other tokens", partial(_ids, lib.lk_sampler_set_allowed)),
    "stop_tokens": (
        "Banned while the output is shorter than min_tokens",
        partial(_ids, lib.lk_sampler_set_stop_tokens),
    ),
    "source": (
        "The document whose n-grams source_ngram_size bans",
        partial(_ids, lib.lk_sampler_set_source),
    ),
    "banned_sequences": (
        "Each bans its last token when its other tokens end the history",
        partial(_sequences, lib.lk_sampler_set_banned_sequences),
    ),
    "dry_breakers": (
        "Token sequences that end DRY's matches",
        partial(_sequences, lib.lk_sampler_set_dry_breakers),
    ),
    "diversity": ("A Diversity: penalises tokens that resemble recent output", _diversity),
    "watermark": ("A Watermark: its key picks the tokens in place of the seed", _watermark),
    "stages": ("Stages of the caller's own, each a Stage", _stages),
}

SETTINGS: dict[str, Setting] = {
    **{each.name: _number(index, each) for index, each in enumerate(PARAMETERS.values())},
    "order": Setting(
        "These stages run first, and the rest in default order", STAGES, _prepare_order, _read_order
    ),
    **{name: _remembered(name, *how) for name, how in _REMEMBERED.items()},
}
