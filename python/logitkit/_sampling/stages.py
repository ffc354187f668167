"""Sampling stages that the caller writes in Python."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._binding import c, callbacks, require
from .._binding.arrays import Array, Floats, Ids, float32s
from .._binding.c import ffi, lib
from .._binding.errors import ArgumentError, Error
from .._binding.library import MAX_HISTORY, STAGES
from .kernels import softmax
from .state import last_tokens
from .trace import BUILT_IN_PHASES


class Survivors:
    """The tokens that are left when a Stage runs. The arrays are copies, and may be kept."""

    __slots__ = ("_sampler", "forced", "ids", "logits", "temperature")

    ids: Ids
    """Ascending, and read-only."""
    logits: Floats
    """Finite, and not divided by the temperature. Setting one to -inf drops its token."""
    temperature: float
    """The temperature that earlier stages have applied."""
    forced: bool
    """These tokens were +inf, and so are shown as 0."""

    def __init__(self, shown: Any) -> None:
        self.ids = np.frombuffer(ffi.buffer(shown.ids, 4 * shown.n)[:], np.int32)
        self.logits = c.copied(shown.logits, shown.n, np.float32)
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
        return last_tokens(self._sampler, MAX_HISTORY if n is None else require.integer("n", n))


@dataclass(frozen=True)
class Stage:
    """A filter of your own, for a sampler's `stages`.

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
        if not self.name or not self.name.isprintable() or self.name in BUILT_IN_PHASES:
            raise ArgumentError(f"a stage needs a printable name of its own, not {self.name!r}")
        if self.after is not None:
            require.one_of("stage", self.after, STAGES)
        require.integer("top_k", self.top_k)


def _run(stage: Stage, shown: Any) -> None:
    survivors = Survivors(shown)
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
    ffi.memmove(shown.logits, logits, logits.nbytes)


def require_stages(value: Any) -> tuple[Stage, ...]:
    stages = [value] if isinstance(value, Stage) else require.list_of("Stages", "stages", value)
    for stage in stages:
        if not isinstance(stage, Stage):
            raise TypeError(f"stages must be a list of Stage(name, function), not of {stage!r}")
    if len({stage.name for stage in stages}) < len(stages):
        raise ArgumentError("two stages have one name")
    most = lib.LK_MAX_CUSTOM_STAGES - 1  # a diversity may need the last
    require.integer("the number of stages", len(stages), 0, most)
    return tuple(stages)


def c_stage(stage: Stage, *, on: bool) -> Any:
    """An lk_custom_stage that adds or removes it, and that must live while a sampler has it."""
    return c.struct(
        "lk_custom_stage",
        name=ffi.new("char[]", stage.name.encode()),
        run=lib.on_stage if on else ffi.NULL,
        context=callbacks.context(_run, stage) if on else ffi.NULL,
        after=ffi.NULL if stage.after is None else lib.lk_stage_name(STAGES.index(stage.after)),
        top_k=require.integer("top_k", stage.top_k),
    )
