"""How each of a sampler's settings is checked, written and read."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .._binding import c, lists, require
from .._binding.arrays import float32s, view, with_axes
from .._binding.borrowed import Borrowed
from .._binding.c import ffi, lib
from .._binding.errors import ArgumentError, failure
from .._binding.library import PARAMETERS, STAGES, Parameter
from .._binding.threads import locked, locked_to_read, uninterrupted
from .diversity import Diversity
from .stages import c_stage, require_stages
from .state import Attached, SamplerState
from .watermark import Watermark

Calls: TypeAlias = list["partial[Any]"]  # of C functions and builtins


class Setting:
    """Its methods are called with the sampler's lock held."""

    default: Any = None

    def __init__(self, name: str, meaning: str) -> None:
        self.name, self.meaning = name, meaning

    def prepare(self, sampler: SamplerState, value: Any) -> Calls:
        """Checks a value, and gives the calls that set it. Those can only run out of memory."""
        raise NotImplementedError

    def read(self, sampler: SamplerState) -> Any:
        raise NotImplementedError

    def snapshot(self, sampler: SamplerState) -> Callable[[], Any]:
        """`read`, for a value that will probably not be needed."""
        value = self.read(sampler)
        return lambda: value

    def is_set(self, value: Any) -> bool:
        return value is not None and (self.default is None or bool(value != self.default))

    def as_property(self) -> property:
        write = locked(lambda sampler, value: change_settings(sampler, {self.name: value}))
        return property(locked_to_read(self.read), write, doc=self.meaning)


def change_settings(sampler: SamplerState, settings: dict[str, Any]) -> None:
    """All or none."""
    if "diversity" in settings:  # stages run after it, which in C means being set after it
        settings["stages"] = settings.pop("stages", SETTINGS["stages"].read(sampler))
    calls = _prepared(sampler, settings)
    # C itself leaves a setting as it was if that fails, so the last needs no undoing.
    before = {name: SETTINGS[name].snapshot(sampler) for name in list(settings)[:-1]}
    if status := uninterrupted(*calls):
        uninterrupted(*_prepared(sampler, {name: value() for name, value in before.items()}))
        raise failure(status)


def _prepared(sampler: SamplerState, settings: dict[str, Any]) -> Calls:
    calls = []
    for name, value in settings.items():
        if (setting := SETTINGS.get(name)) is None:
            raise TypeError(require.unknown("setting", name, SETTINGS))
        calls += setting.prepare(sampler, setting.default if value is None else value)
    return calls


def preset_names(preset: str | Iterable[str] | None) -> list[str]:
    if preset is None or isinstance(preset, str):
        return [] if preset is None else [preset]
    return require.list_of("names", "preset", preset)


class _Number(Setting):
    def __init__(self, index: int, parameter: Parameter) -> None:
        super().__init__(parameter.name, f"{parameter.meaning} ({parameter.range})")
        self._index, self._parameter, self.default = index, parameter, parameter.default
        self._is_float32 = parameter.greatest == np.finfo(np.float32).max.item()  # the penalties

    def prepare(self, sampler: SamplerState, value: Any) -> Calls:
        number, allowed = require.number(self.name, value), self._parameter
        number = float(ffi.cast("float", number)) if self._is_float32 else number
        # top_p=False means "off" to its writer, and as a number would keep only the best token.
        misleads = (value is False or value is np.False_) and self.default != 0
        fits = number.is_integer() if allowed.whole else not misleads
        if not (fits and allowed.least <= number <= allowed.greatest):
            raise ArgumentError(f"{self.name} must be {allowed.range}, not {value!r}")
        return [partial(lib.lk_sampler_set, sampler._c, self._index, number)]

    def read(self, sampler: SamplerState) -> Any:
        """As it would be typed: True, 40, or 1.2 for the float32 nearest to that."""
        value = c.result(lib.lk_sampler_get, sampler._c, self._index)
        if self._parameter.whole:
            return bool(value) if self._parameter.is_switch else int(value)
        return float(str(np.float32(value))) if self._is_float32 else value


class _Order(Setting):
    def __init__(self) -> None:
        super().__init__("order", "The stages to run first; the others follow in default order")
        self.default = self.read(SamplerState(1, 0, 0))

    def prepare(self, sampler: SamplerState, value: Any) -> Calls:
        if isinstance(value, str):
            raise TypeError(f"order must be a list of stages, such as [{value!r}]")
        names = require.list_of("stages", "order", value)
        stages = [require.one_of("stage", name, STAGES) for name in names]
        if len(set(stages)) < len(stages):
            raise ArgumentError("order lists a stage twice")
        return [partial(lib.lk_sampler_set_order, sampler._c, stages, len(stages))]

    def read(self, sampler: SamplerState) -> Any:
        stage_at = partial(c.result, lib.lk_sampler_get_order, sampler._c)
        return tuple(STAGES[stage_at(position)] for position in range(len(STAGES)))


class ListSetting(Setting):
    """A list of tokens, of which C has its own copy."""

    def __init__(self, name: str, parse: Callable[..., lists.TokenList], meaning: str) -> None:
        super().__init__(name, meaning)
        self.parse, self._list = parse, getattr(lib, f"LK_LIST_{name.upper()}")

    def prepare(self, sampler: SamplerState, value: Any) -> Calls:
        found = lists.TokenList() if value is None else self.parse(value, self.name, sampler._vocab)
        if self.name.startswith("reasoning_") and (n := len(found.tokens)) > lib.LK_MAX_MARKER:
            raise ArgumentError(f"{self.name} has {n} tokens; at most {lib.LK_MAX_MARKER}")
        return [partial(lib.lk_sampler_set_list, sampler._c, self._list, found.to_c(self.name))]

    def read(self, sampler: SamplerState) -> Any:
        return self.snapshot(sampler)()

    def snapshot(self, sampler: SamplerState) -> Callable[[], Any]:
        found = c.result(lib.lk_sampler_get_list, sampler._c, self._list)
        return lists.TokenList.from_c(found).to_python


class _AttachedSetting(Setting):
    """An object that C only points to."""

    def __init__(self, name: str, describe: Callable[..., Attached], meaning: str) -> None:
        super().__init__(name, meaning)
        self._describe = describe
        self._setter = getattr(lib, f"lk_sampler_set_{'stage' if name == 'stages' else name}")

    def prepare(self, sampler: SamplerState, value: Any) -> Calls:
        is_off = value is None and self.name != "stages"  # those are removed one by one
        attached = Attached() if is_off else self._describe(sampler, value)
        calls = [partial(self._setter, sampler._c, each) for each in attached.c_objects]
        return [*calls, partial(sampler._attached.__setitem__, self.name, attached)]

    def read(self, sampler: SamplerState) -> Any:
        return sampler._attached.get(self.name, Attached()).value


def _dense_bias(sampler: SamplerState, value: Any) -> Attached:
    value = float32s(value, "dense_bias") if isinstance(value, list | tuple) else value
    array = with_axes(view(value, "dense_bias")[0], 1, "dense_bias")
    if array.dtype != np.float32 or not (array.flags.c_contiguous and array.flags.aligned):
        raise TypeError("dense_bias is read in place, so it must be a contiguous array of float32")
    if (n := len(array)) < sampler._vocab:
        raise ArgumentError(f"there are {sampler._vocab} tokens, but dense_bias has {n} numbers")
    return Attached(value, [c.pointer(array)], Borrowed(array, "numbers of a dense_bias"))


def _diversity(sampler: SamplerState, value: Any) -> Attached:
    described = require.instance("diversity", value, Diversity)._for_vocab(sampler._vocab)
    return Attached(value, [described], value._borrowed)


def _watermark(sampler: SamplerState, value: Any) -> Attached:
    return Attached(value, [require.instance("watermark", value, Watermark)._c()])


def _stages(sampler: SamplerState, value: Any) -> Attached:
    stages = require_stages(() if value is None else value)
    removed = [c_stage(stage, on=False) for stage in SETTINGS["stages"].read(sampler) or ()]
    return Attached(stages or None, [*removed, *(c_stage(stage, on=True) for stage in stages)])


_LISTS = {
    "bias": (lists.biases, "Added to these tokens' logits; -inf bans and +inf forces"),
    "allowed_ids": (lists.ids, "Bans all other tokens"),
    "stop_tokens": (lists.ids, "The end-of-text tokens, which min_tokens holds back"),
    "source": (lists.ids, "The input document, whose n-grams source_ngram_size bans"),
    "banned_sequences": (lists.sequences, "Token sequences that may never be completed"),
    "dry_breakers": (lists.sequences, "Token sequences across which DRY matches no repeat"),
    "sequence_bias": (lists.biased_sequences, "Biases the token that would complete a sequence"),
    "exempt_tokens": (lists.ids, "Left alone by the penalties, DRY and XTC"),
    "begin_suppress_tokens": (lists.ids, "Banned as the first token of output"),
    "forced_tokens": (lists.ids, "Forced as the next tokens of output"),
    "last_tokens": (lists.ids, "Forced as the last tokens before length_limit"),
    "reasoning_start": (lists.ids, "The tokens that open reasoning, such as <think>"),
    "reasoning_end": (lists.ids, "The tokens that close reasoning; forced at its budget's end"),
    "reasoning_other_ends": (lists.sequences, "Sequences that close reasoning too; never forced"),
    "reasoning_message": (lists.ids, "Forced before reasoning_end, when the budget is spent"),
    "utf8_fragments": (lists.utf8_fragments, "Keeps a forced reasoning_end out of a character"),
}
ATTACHED = {
    "dense_bias": (_dense_bias, "A float32 for each token, read in place and added to its logit"),
    "diversity": (_diversity, "A Diversity: penalises tokens that resemble recent output"),
    "watermark": (_watermark, "A Watermark: its key picks the tokens in place of the seed"),
    "stages": (_stages, "Stages of the caller's own, each a Stage"),
}
SETTINGS: dict[str, Setting] = {
    **{each.name: _Number(index, each) for index, each in enumerate(PARAMETERS.values())},
    "order": _Order(),
    **{name: ListSetting(name, *how) for name, how in _LISTS.items()},
    **{name: _AttachedSetting(name, *how) for name, how in ATTACHED.items()},
}
