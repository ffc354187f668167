"""How each of a sampler's settings is checked, written and read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from logitkit._core import ffi, lib

from .._binding.arrays import (
    FLOAT,
    INT32,
    SIZE,
    Ids,
    float32s,
    float32s_in_place,
    from_buffer,
    token_ids,
)
from .._binding.borrowed import Borrowed
from .._binding.errors import ArgumentError, check, choice, listed, real
from .._binding.library import PARAMETERS, STAGES, Parameter, as_stored, as_typed
from .._binding.lists import bias_arrays, biased_sequences, sequence_arrays
from .._binding.threads import Guarded
from .diversity import Diversity
from .stages import describe, stages_in
from .watermark import Watermark


class Change(NamedTuple):
    """A value that has been checked, so that its calls can only run out of memory. A sampler keeps
    those that have a `value`, which C only points to."""

    calls: list[tuple[Any, ...]]  # each a C function, and its arguments after the sampler
    value: Callable[[], Any] | None = None
    borrowed: Borrowed | None = None
    kept: object = None


class Configured(Guarded):
    """What a setting needs of a Sampler."""

    _c: Any
    _vocab: int
    _remembered: dict[str, Change]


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
    prepare: Callable[[Configured, Any], Change]
    read: Callable[[Configured], Any]


def _number(index: int, parameter: Parameter) -> Setting:
    def prepare(sampler: Configured, value: Any) -> Change:
        number = as_stored(parameter, real(parameter.name, value))
        fits = number.is_integer() if parameter.whole else not _misleads(value, parameter)
        if not (fits and parameter.least <= number <= parameter.greatest):
            raise ArgumentError(f"{parameter.name} must be {parameter.range}, not {value!r}")
        return Change([(lib.lk_sampler_set, index, number)])

    def read(sampler: Configured) -> float:
        value = ffi.new("double *")
        check(lib.lk_sampler_get(sampler._c, index, value))
        return as_typed(parameter, value[0])

    return Setting(f"{parameter.meaning} ({parameter.range})", parameter.default, prepare, read)


def _misleads(value: Any, parameter: Parameter) -> bool:
    """top_p=False means "off" to its writer, and as a number would keep only the best token."""
    return isinstance(value, bool | np.bool_) and not value and parameter.default != 0


def _prepare_order(sampler: Configured, names: Any) -> Change:
    if isinstance(names, str):
        raise TypeError(f"order must be a list of stages, such as [{names!r}]")
    stages = [choice("stage", name, STAGES) for name in listed("order", names, "stages")]
    if len(set(stages)) < len(stages):
        raise ArgumentError("order lists a stage twice")
    return Change([(lib.lk_sampler_set_order, stages, len(stages))])


def _read_order(sampler: Any) -> tuple[str, ...]:
    stages = ffi.new("lk_stage[]", len(STAGES))
    for position in range(len(STAGES)):
        check(lib.lk_sampler_get_order(sampler, position, stages + position))
    return tuple(STAGES[stage] for stage in stages)


def _default_order() -> tuple[str, ...]:
    made = ffi.new("lk_sampler **")
    check(lib.lk_sampler_create(1, 0, made))
    return _read_order(ffi.gc(made[0], lib.lk_sampler_destroy))


_Prepare: TypeAlias = Callable[[Configured, str, Any], Change]


def _object(name: str, meaning: str, prepare: _Prepare) -> Setting:
    """A setting that is no number, and that None turns off."""

    def read(sampler: Configured) -> Any:
        return snapshot(sampler, name)()

    return Setting(meaning, None, lambda sampler, value: prepare(sampler, name, value), read)


def snapshot(sampler: Configured, name: str) -> Callable[[], Any]:
    """A setting's value as it is now. A long list is not built unless it is wanted."""
    if name in LISTS:
        return partial(_frozen, *_list_in_c(sampler._c, name))
    if name in OUTSIDE:
        change = sampler._remembered.get(name)
        return change.value if change and change.value else lambda: None
    value = SETTINGS[name].read(sampler)
    return lambda: value


def _dense_bias(sampler: Configured, name: str, value: Any) -> Change:
    if value is None:
        return Change([(lib.lk_sampler_set_dense_bias, ffi.NULL)], lambda: None)
    value = float32s(value, name) if isinstance(value, list | tuple) else value
    array = float32s_in_place(value, name)
    if len(array) < sampler._vocab:
        raise ArgumentError(
            f"there are {sampler._vocab} tokens, but {name} has {len(array)} numbers"
        )
    call = lib.lk_sampler_set_dense_bias, from_buffer(FLOAT, array)
    return Change([call], lambda: value, Borrowed(array, "numbers of a dense_bias"))


def _list_change(name: str, tokens: Ids, lengths: Any = None, values: Any = None) -> Change:
    """The call that gives C a list. cffi builds the struct from fields that keep its arrays."""
    if name.startswith("reasoning_") and len(tokens) > lib.LK_MAX_MARKER:
        raise ArgumentError(f"{name} has {len(tokens)} tokens; at most {lib.LK_MAX_MARKER}")
    fields = (
        from_buffer(INT32, tokens) if len(tokens) else ffi.NULL,
        len(tokens if lengths is None else lengths),
        ffi.NULL if lengths is None else from_buffer(SIZE, lengths),
        ffi.NULL if values is None else from_buffer(FLOAT, float32s(values, name)),
    )
    return Change([(lib.lk_sampler_set_list, LISTS[name], [fields])])


def _frozen(tokens: Ids | None, lengths: Any = None, values: Any = None) -> Any:
    """A list as a sampler shows it: ids, sequences, a bias, or pairs of sequence and bias."""
    if tokens is None:
        return None
    items: Any = tuple(tokens.tolist())
    if lengths is not None:
        ends = lengths.cumsum().tolist()
        items = tuple(items[start:end] for start, end in zip([0, *ends], ends, strict=False))
    if values is not None:
        typed = map(float, values.astype(str))  # 0.1, for the float32 nearest to that
        items = tuple(zip(items, typed, strict=True))
        items = MappingProxyType(dict(items)) if lengths is None else items
    return items


def _list_in_c(sampler: Any, name: str) -> tuple[Any, ...]:
    """Copies of a list's tokens, lengths and values."""
    found = ffi.new("lk_token_list *")
    check(lib.lk_sampler_get_list(sampler, LISTS[name], found))

    def copied(items: Any, n: int, dtype: Any) -> Any:
        size = n * np.dtype(dtype).itemsize
        return np.frombuffer(ffi.buffer(items, size), dtype).copy() if items else None

    if not found.tokens:
        return (None,)
    lengths, values = copied(found.lengths, found.n, np.uintp), copied(found.values, found.n, "f4")
    tokens = copied(found.tokens, found.n if lengths is None else int(lengths.sum()), np.int32)
    return tokens.clip(-1), lengths, values


def _bias(sampler: Configured, name: str, bias: Any) -> Change:
    ids, values = bias_arrays({} if bias is None else bias, sampler._vocab)
    return _list_change(name, ids, None, values)


def _ids(sampler: Configured, name: str, value: Any) -> Change:
    ids = token_ids(
        () if value is None else value, name, None if name == "source" else sampler._vocab
    )
    if name == "allowed_ids" and value is not None and len(ids) == 0:
        raise ArgumentError("allowed_ids is empty; pass None to allow every token")
    return _list_change(name, ids)


def _sequences(sampler: Configured, name: str, value: Any) -> Change:
    return _list_change(
        name, *sequence_arrays(() if value is None else value, name, sampler._vocab)
    )


def _sequence_bias(sampler: Configured, name: str, value: Any) -> Change:
    return _list_change(name, *biased_sequences(() if value is None else value, sampler._vocab))


def _fragments(sampler: Configured, name: str, value: Any) -> Change:
    if not isinstance(value, Mapping | None):
        raise TypeError(f"{name} must be a mapping, as from logitkit.utf8_fragments(tokenizer)")
    fragments = value or {}
    if not set(fragments.values()) <= set(range(-3, 4)):
        raise ArgumentError(f"each value of {name} must be a whole number from -3 to 3")
    ids = token_ids(list(fragments), f"the ids in {name}", sampler._vocab)
    return _list_change(name, ids, None, np.array(list(fragments.values()), np.float32))


def _diversity(sampler: Configured, name: str, value: Any) -> Change:
    if value is None:
        return Change([(lib.lk_sampler_set_diversity, ffi.NULL)], lambda: None)
    if not isinstance(value, Diversity):
        raise TypeError(f"{name} must be a Diversity or None, not {type(value).__name__}")
    settings = value._for_vocab(sampler._vocab)
    return Change([(lib.lk_sampler_set_diversity, settings)], lambda: value, value._borrowed)


def _watermark(sampler: Configured, name: str, value: Any) -> Change:
    if not isinstance(value, Watermark | None):
        raise TypeError(f"{name} must be a Watermark or None, not {type(value).__name__}")
    return Change(
        [(lib.lk_sampler_set_watermark, value._c() if value else ffi.NULL)], lambda: value
    )


def _stages(sampler: Configured, name: str, value: Any) -> Change:
    stages = stages_in(() if value is None else value)
    described = [describe(stage, on=False) for stage in SETTINGS[name].read(sampler) or ()]
    described += [describe(stage, on=True) for stage in stages]
    calls = [(lib.lk_sampler_set_stage, c) for c, _ in described]
    return Change(calls, lambda: stages or None, kept=described)


_OBJECTS: dict[str, tuple[str, _Prepare]] = {
    "bias": ("Added to these tokens' logits; -inf bans and +inf forces", _bias),
    "dense_bias": ("A float32 for each token, read in place and added to its logit", _dense_bias),
    "allowed_ids": ("Bans all other tokens", _ids),
    "stop_tokens": (
        "Banned while the output is shorter than min_tokens",
        _ids,
    ),
    "source": (
        "The document whose n-grams source_ngram_size bans",
        _ids,
    ),
    "banned_sequences": (
        "Each bans its last token when its other tokens end the history",
        _sequences,
    ),
    "dry_breakers": (
        "Token sequences that end DRY's matches",
        _sequences,
    ),
    "sequence_bias": (
        "Pairs of a sequence and what its last token gets when the others end the history",
        _sequence_bias,
    ),
    "exempt_tokens": ("Spared by the three penalties, DRY and XTC", _ids),
    "begin_suppress_tokens": ("Banned as the first token of output", _ids),
    "forced_tokens": ("The next steps give these, from when they are set", _ids),
    "last_tokens": ("The last steps up to length_limit give these", _ids),
    "reasoning_start": ("The tokens that start reasoning", _ids),
    "reasoning_end": ("The tokens that end reasoning, forced when its budget is spent", _ids),
    "reasoning_other_ends": ("Token sequences that also end it, and are never forced", _sequences),
    "reasoning_message": ("Forced before reasoning_end, when the budget is spent", _ids),
    "utf8_fragments": (
        "From utf8_fragments(tokenizer): the end of a thought waits for the end of a character",
        _fragments,
    ),
    "diversity": ("A Diversity: penalises tokens that resemble recent output", _diversity),
    "watermark": ("A Watermark: its key picks the tokens in place of the seed", _watermark),
    "stages": ("Stages of the caller's own, each a Stage", _stages),
}

LISTS: dict[str, int] = {
    name: getattr(lib, constant)
    for name in _OBJECTS
    if hasattr(lib, constant := f"LK_LIST_{name.upper()}")
}
"""The settings that C has a copy of."""

OUTSIDE = tuple(name for name in _OBJECTS if name not in LISTS)
"""Those that it only points to."""

SETTINGS: dict[str, Setting] = {
    **{each.name: _number(index, each) for index, each in enumerate(PARAMETERS.values())},
    "order": Setting(
        "These stages run first, and the rest in default order",
        _default_order(),
        _prepare_order,
        lambda sampler: _read_order(sampler._c),
    ),
    **{name: _object(name, *how) for name, how in _OBJECTS.items()},
}
