"""Beam search."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from logitkit._core import ffi, lib

from .._binding.arrays import (
    INT32,
    Array,
    Bitmasks,
    Ids,
    Logits,
    Rows,
    close,
    from_buffer,
    widened,
)
from .._binding.errors import ArgumentError, check, failure, listed, real, whole, within
from .._binding.library import MAX_HISTORY, MAX_VOCAB
from .._binding.threads import Guarded, holding, locked, workspace
from .sampler import Sampler, samplers_in, using
from .settings import check_borrowed

_EARLY_STOPPING = {
    False: lib.LK_STOP_UNLIKELY,
    True: lib.LK_STOP_AT_ONCE,
    "never": lib.LK_STOP_CERTAIN,
}


class Continuation(NamedTuple):
    beam: int
    token: int
    score: float


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]
    """Those that the search added, a stop token included."""
    logprob: float
    score: float
    """logprob / len(tokens) ** length_penalty"""
    stopped: bool


def beam_step(
    samplers: Iterable[Sampler],
    logits: Array | Sequence[Logits],
    scores: Iterable[float],
    n: int,
    bitmasks: Bitmasks = None,
) -> list[Continuation]:
    """The best n continuations of beams that each have a sampler, a row and a score."""
    beams = samplers_in(samplers)
    whole("the number of beams", len(beams), 1, lib.LK_MAX_BEAMS)
    vocab = beams[0].vocab
    rows = Rows(logits, bitmasks, "logits", vocab)
    given = widened(listed("scores", scores, "numbers"), "scores")
    totals = [real("a score", score) for score in given.tolist()]
    if not len(beams) == len(rows.each) == len(totals):
        counts = f"{len(beams)} samplers, {len(rows.each)} rows and {len(totals)} scores"
        raise ArgumentError(f"each beam needs one of each, but there are {counts}")
    if not all(total < math.inf for total in totals):
        raise ArgumentError("a score must be finite, or -inf to leave its beam out")
    n = min(whole("n", n, 0, MAX_VOCAB), vocab * len(beams))
    best, count = ffi.new("lk_continuation[]", n), ffi.new("size_t *")
    inputs = [beam._c for beam in beams], rows.c, totals, len(beams)
    status = using(beams, lib.lk_beam_step, *inputs, workspace(vocab), n, best, count)
    close(*rows.each)
    if status:
        raise failure(status, rows.fault() or "the samplers need one vocabulary")
    return [Continuation(each.beam, each.token, each.score) for each in best[0 : count[0]]]


class BeamSearch(Guarded):
    """A whole search, which follows transformers' generate. The caller runs the model.

    It starts one beam from a copy of `sampler`, whose `stop_tokens` finish a hypothesis.
    """

    def __init__(
        self,
        sampler: Sampler,
        *,
        width: int,
        max_tokens: int,
        length_penalty: float = 1.0,
        early_stopping: bool | Literal["never"] = False,
    ) -> None:
        super().__init__()
        if early_stopping not in _EARLY_STOPPING:
            raise ArgumentError(f"early_stopping is True, False or 'never', not {early_stopping!r}")
        self._width = whole("width", width, 1, lib.LK_MAX_BEAMS)
        settings = {
            "size": ffi.sizeof("lk_beam_settings"),
            "width": self._width,
            "max_tokens": whole("max_tokens", max_tokens, 1, MAX_HISTORY),
            "length_penalty": within("length_penalty", length_penalty, -16, 16),
            "early_stopping": _EARLY_STOPPING[early_stopping],
        }
        holding([], self._start, sampler, settings, only_read=samplers_in([sampler]))

    def _start(self, sampler: Sampler, settings: dict[str, Any]) -> None:
        made = ffi.new("lk_beams **")
        status = lib.lk_beams_create(sampler._c, ffi.new("lk_beam_settings *", settings), made)
        check(status, f"the history and max_tokens may add up to {MAX_HISTORY}")
        self._c = ffi.gc(made[0], lib.lk_beams_destroy)
        self._vocab = sampler.vocab
        self._remembered = dict(sampler._remembered)  # the copies read its arrays in place too

    @property
    @locked
    def done(self) -> bool:
        return bool(lib.lk_beams_live(self._c) == 0)

    @property
    def live(self) -> list[Hypothesis]:
        """From the best: one at first, then up to `width`, and none once the search is done."""
        return self._hypotheses(lib.lk_beams_live, lib.lk_beams_get_live)

    @property
    def finished(self) -> list[Hypothesis]:
        """From the best, up to `width`."""
        return self._hypotheses(lib.lk_beams_finished, lib.lk_beams_get_finished)

    @locked
    def advance(
        self, logits: Array | Sequence[Logits], bitmasks: Bitmasks = None
    ) -> tuple[Ids, Ids]:
        """Takes a row for each live beam. New beam i is old beam parents[i], then tokens[i].

        Returns (parents, tokens). Reorder the model's cache by `parents`.
        """
        rows = Rows(logits, bitmasks, "logits", self._vocab)
        check_borrowed(self._remembered)
        parents, tokens = np.empty(self._width, np.int32), np.empty(self._width, np.int32)
        outputs = from_buffer(INT32, parents), from_buffer(INT32, tokens)
        live = lib.lk_beams_live(self._c)
        if live == 0:
            raise ArgumentError("the search is done")
        if live != len(rows.each):
            raise ArgumentError(f"there are {live} live beams, but {len(rows.each)} rows")
        status = lib.lk_beams_advance(self._c, rows.c, live, workspace(self._vocab), *outputs)
        close(*rows.each)
        if status:
            raise failure(status, rows.fault())
        live = lib.lk_beams_live(self._c)
        return parents[:live], tokens[:live]

    @locked
    def _hypotheses(self, count: Any, get: Any) -> list[Hypothesis]:
        found, each = [], ffi.new("lk_hypothesis *", [ffi.sizeof("lk_hypothesis")])
        for index in range(count(self._c)):
            check(get(self._c, index, each))
            tokens = ffi.unpack(each.tokens, each.length) if each.length else []
            found.append(Hypothesis(tokens, each.logprob, each.score, each.stopped))
        return found

    def __repr__(self) -> str:
        counts = f"{len(self.live)} live, {len(self.finished)} finished"
        return f"<BeamSearch of width {self._width}: {counts}>"
