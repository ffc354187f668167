"""Beam search."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from .._binding import c, require
from .._binding.arrays import Ids, as_numpy
from .._binding.c import ffi, lib
from .._binding.errors import ArgumentError, check, failure
from .._binding.library import MAX_HISTORY, MAX_VOCAB
from .._binding.rows import Bitmasks, SeveralRows, c_array, close, fault_in, read_rows
from .._binding.threads import Lockable, call_locked, locked, workspace
from .sampler import Sampler, require_samplers, run_steps
from .state import check_attached

_STOP = {False: lib.LK_STOP_UNLIKELY, True: lib.LK_STOP_AT_ONCE, "never": lib.LK_STOP_CERTAIN}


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
    logits: SeveralRows,
    scores: Iterable[float],
    n: int,
    bitmasks: Bitmasks = None,
) -> list[Continuation]:
    """The best n continuations of beams that each have a sampler, a row of logits and a score."""
    beams = require_samplers(samplers)
    require.integer("the number of beams", len(beams), 1, lib.LK_MAX_BEAMS)
    vocab = beams[0].vocab
    rows = read_rows(logits, bitmasks, "logits", [vocab] * len(beams))
    given = as_numpy(require.list_of("numbers", "scores", scores), "scores")
    totals = [require.number("a score", score) for score in given.tolist()]
    require.as_many(len(beams), "samplers", len(totals), "scores")
    if not all(total < math.inf for total in totals):
        raise ArgumentError("a score must be finite, or -inf to leave its beam out")
    n = min(require.integer("n", n, 0, MAX_VOCAB), vocab * len(beams))
    best, count = ffi.new("lk_continuation[]", n), ffi.new("size_t *")
    inputs = [beam._c for beam in beams], c_array(rows), totals, len(beams), workspace(vocab)
    if status := run_steps(beams, rows, partial(lib.lk_beam_step, *inputs, n, best, count)):
        raise failure(status, fault_in(vocab, *rows) or "the samplers need one vocabulary")
    return [Continuation(each.beam, each.token, each.score) for each in best[0 : count[0]]]


class BeamSearch(Lockable):
    """A whole search, by the rules of transformers' generate. The caller runs the model.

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
        if early_stopping not in _STOP:
            raise ArgumentError(f"early_stopping is True, False or 'never', not {early_stopping!r}")
        self._width = require.integer("width", width, 1, lib.LK_MAX_BEAMS)
        settings = c.struct(
            "lk_beam_settings",
            width=self._width,
            max_tokens=require.integer("max_tokens", max_tokens, 1, MAX_HISTORY),
            length_penalty=require.number_in("length_penalty", length_penalty, -16, 16),
            early_stopping=_STOP[early_stopping],
        )
        call_locked(partial(self._start, sampler, settings), reads=require_samplers([sampler]))

    def _start(self, sampler: Sampler, settings: Any) -> None:
        too_long = f"the history and max_tokens may add up to at most {MAX_HISTORY}"
        made = c.result(lib.lk_beams_create, sampler._c, settings, invalid=too_long)
        self._c, self._vocab = ffi.gc(made, lib.lk_beams_destroy), sampler.vocab
        self._attached = dict(sampler._attached)  # the beams' samplers point to them too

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
    def advance(self, logits: SeveralRows, bitmasks: Bitmasks = None) -> tuple[Ids, Ids]:
        """Takes a row of logits for each live beam, and returns (parents, tokens).

        New beam i is old beam parents[i], then tokens[i]. Reorder the KV cache by `parents`.
        """
        rows = read_rows(logits, bitmasks, "logits", self._vocab)
        if (live := lib.lk_beams_live(self._c)) == 0:
            raise ArgumentError("the search is done")
        require.as_many(live, "live beams", len(rows), "rows")
        check_attached(self._attached)
        parents, tokens = np.empty((2, self._width), np.int32)
        outputs = workspace(self._vocab), c.pointer(parents), c.pointer(tokens)
        status = lib.lk_beams_advance(self._c, c_array(rows), live, *outputs)
        close(*rows)
        if status:
            raise failure(status, fault_in(self._vocab, *rows))
        live = lib.lk_beams_live(self._c)
        return parents[:live], tokens[:live]

    @locked
    def _hypotheses(self, count: Any, get: Any) -> list[Hypothesis]:
        found, each = [], c.struct("lk_hypothesis")
        for index in range(count(self._c)):
            check(get(self._c, index, each))
            tokens = ffi.unpack(each.tokens, each.length) if each.length else []
            found.append(Hypothesis(tokens, each.logprob, each.score, each.stopped))
        return found

    def __repr__(self) -> str:
        counts = f"{len(self.live)} live, {len(self.finished)} finished"
        return f"<BeamSearch of width {self._width}: {counts}>"
