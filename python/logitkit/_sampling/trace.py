"""What each part of a step did to each token, in numbers and in words."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._binding.c import text
from .._binding.library import STAGES

_BANS_AND_EDITS = (
    *("bitmask", "allowed_ids", "no_repeat_ngram_size", "source_ngram_size", "banned_sequences"),
    *("min_tokens", "bias", "repetition_penalty", "frequency_presence", "dry"),
    *("begin_suppress_tokens", "source_repetition_penalty", "stop_decay", "reasoning_soft_budget"),
    *("length_limit", "forced_tokens", "reasoning_budget", "loop"),
)
_OTHER_PHASES = "raw", "mirostat", "adaptive_p", "diversity", "watermark"
BUILT_IN_PHASES = (*_BANS_AND_EDITS, *STAGES, *_OTHER_PHASES)


@dataclass(frozen=True)
class Phase:
    """The logits after one ban, penalty or stage. The first phase is "raw": as they were given."""

    name: str
    survivors: int
    kept: float
    """The survivors' share of the probability that came into this phase."""
    entropy: float
    temperature: float


@dataclass(frozen=True)
class Cell:
    """One token after one phase. Once dropped, it has logit -inf, prob 0 and rank 0."""

    logit: float
    prob: float
    rank: int


@dataclass(frozen=True)
class TracedToken:
    id: int
    after: dict[str, Cell]
    """By the phase's name, in the order that they ran."""
    dropped_by: str | None
    reason: str
    """What moved or dropped it, in words. Empty if nothing did."""


@dataclass(frozen=True)
class Trace:
    phases: tuple[Phase, ...]
    tokens: tuple[TracedToken, ...]
    bans_yielded: bool
    """The n-gram and sequence bans left no token, so bans_yield lifted them. They have no phase."""


def read_trace(trace: Any) -> Trace:
    """Copies an lk_trace."""
    phases = tuple(
        Phase(text(phase.name), phase.survivors, phase.kept, phase.entropy, phase.temperature)
        for phase in trace.phases[0 : trace.phase_count]
    )
    tokens = tuple(_token(trace.tokens[i], phases) for i in range(trace.token_count))
    return Trace(phases, tokens, trace.bans_yielded)


def _token(token: Any, phases: tuple[Phase, ...]) -> TracedToken:
    after = {
        phase.name: Cell(cell.logit, cell.prob, cell.rank)
        for phase, cell in zip(phases, token.after, strict=False)
    }
    dropped_by = text(token.dropped_by) if token.dropped_by else None
    events = list(_moves(after))
    if dropped_by == "raw":
        events.append("the row itself rules it out")
    elif dropped_by:
        # An edit drops tokens too: a bias of +inf, or diversity's choice of candidates.
        verb = _verb(dropped_by, {phase.name: phase for phase in phases}[dropped_by])
        events.append(f"{dropped_by} {'then ' if events else ''}{verb}")
    return TracedToken(token.id, after, dropped_by, "; ".join(events))


def _moves(after: dict[str, Cell]) -> Iterator[str]:
    """Only edits of the token's own logit: a rank also changes when other tokens move."""
    for (_, old), (name, new) in itertools.pairwise(after.items()):
        if not new.rank or new.logit == old.logit:
            continue
        if not old.rank:
            yield f"{name} brought it back at rank {new.rank}"
        elif new.rank != old.rank:
            yield f"{name} moved it from rank {old.rank} to {new.rank}"
        else:
            way = "lowered" if new.logit < old.logit else "raised"
            yield f"{name} {way} its logit by {abs(new.logit - old.logit):.3g}"


def _verb(name: str, phase: Phase) -> str:
    if name == "temperature" and phase.temperature == 0:
        return "cut it, as 0 keeps only the best"
    if name == "watermark":
        return "picked another token"
    return "banned it" if name in _BANS_AND_EDITS else "cut it"
