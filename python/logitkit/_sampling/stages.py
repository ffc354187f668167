"""The caller's own stages."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from logitkit._core import ffi, lib

from .._binding import callbacks
from .._binding.arrays import INT32, Array, Floats, Ids, float32s, from_buffer
from .._binding.errors import ArgumentError, Error, check, choice, listed, whole
from .._binding.library import STAGES
from .kernels import softmax
from .trace import OWN_PHASES

_MOST = lib.LK_MAX_CUSTOM_STAGES - 1  # a diversity may need the last


class Survivors:
    """What a stage is shown. The arrays are copies, and may be kept."""

    __slots__ = ("_sampler", "forced", "ids", "logits", "temperature")

    ids: Ids
    """Ascending, and read-only."""
    logits: Floats
    """Finite, and not divided by the temperature. Setting one to -inf drops its token."""
    temperature: float
    """That of the stages so far."""
    forced: bool
    """These tokens were +inf, and so are shown as 0."""

    def __init__(self, shown: Any) -> None:
        size = 4 * shown.n
        self.ids = np.frombuffer(ffi.buffer(shown.ids, size)[:], np.int32)
        self.logits = np.frombuffer(ffi.buffer(shown.logits, size), np.float32).copy()
        self.temperature, self.forced = shown.temperature, shown.forced
        self._sampler = shown.sampler

    @property
    def probs(self) -> Floats:
        """Of the logits as they are now, at the temperature so far."""
        return softmax(self.logits, temperature=self.temperature)

    def history(self, n: int | None = None) -> Ids:
        """This sequence's prompt and output, or the last n tokens of them. Padding is -1."""
        if self._sampler is None:
            raise Error("the history can be read only while the stage runs")
        length = lib.lk_sampler_length(self._sampler)
        tokens = np.empty(length if n is None else min(whole("n", n), length), np.int32)
        wanted = length - len(tokens), len(tokens), from_buffer(INT32, tokens)
        check(lib.lk_sampler_history(self._sampler, *wanted))
        return tokens


@dataclass(frozen=True)
class Stage:
    """A stage of the caller's, for a sampler's `stages`.

    `function` gets the Survivors, and changes their `logits` or returns new ones. It runs after the
    stage of STAGES that `after` names, whether or not that is on; with None, before them all.
    With a `top_k`, all but that many of the best survivors are dropped first.
    """

    name: str
    function: Callable[[Survivors], Array | None]
    _: KW_ONLY
    after: str | None = None
    top_k: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not callable(self.function):
            raise TypeError("a Stage needs a name and then a function")
        if not self.name or not self.name.isprintable() or self.name in OWN_PHASES:
            raise ArgumentError(f"a stage needs a printable name of its own, not {self.name!r}")
        if self.after is not None:
            choice("stage", self.after, STAGES)
        whole("top_k", self.top_k)


def _run(context: Any, shown: Any) -> int:
    stage, survivors = ffi.from_handle(context), Survivors(shown)
    logits = survivors.logits
    try:
        returned = stage.function(survivors)
    finally:
        survivors._sampler = None
    result = survivors.logits if returned is None else returned
    if result is not logits or logits.dtype != np.float32:
        logits = float32s(result, f"the result of the stage {stage.name!r}")
    if logits.shape != (shown.n,):
        counts = f"{logits.size} logits for {shown.n} survivors"
        raise ArgumentError(f"the stage {stage.name!r} gave {counts}; drop a token by -inf")
    ffi.memmove(shown.logits, logits, 4 * shown.n)
    return int(lib.LK_OK)


callbacks.define("on_stage", _run, failed=lib.LK_ERR_CALLBACK)


def stages_in(value: Any) -> tuple[Stage, ...]:
    stages = (value,) if isinstance(value, Stage) else tuple(listed("stages", value, "Stages"))
    for stage in stages:
        if not isinstance(stage, Stage):
            raise TypeError(f"stages must be a list of Stage(name, function), not of {stage!r}")
    if len({stage.name for stage in stages}) < len(stages):
        raise ArgumentError("two stages have one name")
    whole("the number of stages", len(stages), 0, _MOST)
    return stages


def describe(stage: Stage, *, on: bool) -> tuple[Any, Any]:
    """An lk_custom_stage that adds or removes it, and what must live while a sampler has it."""
    name = ffi.new("char[]", stage.name.encode())
    handle = ffi.new_handle(stage) if on else ffi.NULL
    after = ffi.NULL if stage.after is None else lib.lk_stage_name(STAGES.index(stage.after))
    fields = {
        "size": ffi.sizeof("lk_custom_stage"),
        "name": name,
        "run": lib.on_stage if on else ffi.NULL,
        "context": handle,
        "after": after,
        "top_k": whole("top_k", stage.top_k),
    }
    return ffi.new("lk_custom_stage *", fields), (name, handle)
