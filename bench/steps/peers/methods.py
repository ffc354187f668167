"""The methods with several rows, as the same formulas in PyTorch. See workloads/methods.c.

Each is written for speed: batched, in place where it can be, and with no more than the formula.
"""

import ctypes as ct
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from .host import Call, Case, Opener

DRAFTED, DRAFTS, LAYERS, GROUP = 4, 5, 9, 15
BEAMS, OFFERS = 4, 8
DIMENSION, CANDIDATES, PICKS = 768, 50, 10
LOG_ALPHA = math.log(0.1)
LOG_FLOOR = math.log(torch.finfo(torch.float32).tiny)


class _Turn(ct.Structure):
    """method_turn of workloads/methods.c."""

    _fields_ = (
        *((name, ct.POINTER(ct.c_float)) for name in ("rows", "vectors", "answer")),
        ("drafted", ct.POINTER(ct.c_int32)),
        *((name, ct.c_size_t) for name in ("row_count", "vector_count", "answer_count")),
    )


def _tensor(pointer: Any, *shape: int) -> Tensor:
    return torch.from_numpy(np.ctypeslib.as_array(pointer, shape))


class _Inputs:
    """Some rows of each turn's group, as one matrix."""

    def __init__(self, case: Case, members: Iterable[int]) -> None:
        self.turn = case.library.bench_method_turn
        self.turn.restype, self.turn.argtypes = _Turn, [ct.c_size_t]
        first = self.turn(0)
        self._all = _tensor(first.rows, first.row_count, len(case.row))
        self._members = torch.tensor(list(members), dtype=torch.long)
        self.rows = torch.empty(len(self._members), len(case.row))
        self.vectors = _tensor(first.vectors, first.vector_count, DIMENSION)

    def prepare(self, turn: int) -> None:
        members = (turn * GROUP + self._members) % len(self._all)
        torch.index_select(self._all, 0, members, out=self.rows)

    def call(self, run: Callable[[], Tensor]) -> Call:
        def check(turn: int, answer: Tensor) -> bool:
            ours = self.turn(turn)
            close = torch.isclose(answer, _tensor(ours.answer, ours.answer_count), atol=1e-3)
            return int((~close).sum()) <= 2 * (len(close) > PICKS)  # a tie at the edge of a cut

        return Call(run, check, self.prepare)


def _plausible(scores: Tensor, expert: Tensor) -> Tensor:
    return scores.masked_fill_(expert < expert.max() + LOG_ALPHA, -math.inf)


def _contrast(case: Case) -> Call:
    inputs = _Inputs(case, (0, DRAFTS))
    expert, amateur = inputs.rows

    def run() -> Tensor:
        log_q = torch.log_softmax(amateur / 0.5, 0).clamp_(min=LOG_FLOOR)
        return _plausible(torch.log_softmax(expert, 0).sub_(log_q), expert)

    return inputs.call(run)


def _contrast_logits(case: Case) -> Call:
    inputs = _Inputs(case, (0, DRAFTS))
    expert, amateur = inputs.rows
    return inputs.call(lambda: _plausible(torch.lerp(amateur, expert, 1.5), expert))


def _guidance(case: Case) -> Call:
    inputs = _Inputs(case, (0, DRAFTS))
    logprobs = torch.empty_like(inputs.rows)
    log_p, log_q = logprobs

    def run() -> Tensor:
        torch.log_softmax(inputs.rows, 1, out=logprobs)
        return log_q.clamp_(min=LOG_FLOOR).lerp_(log_p, 1.5)

    return inputs.call(run)


def _dola(case: Case) -> Call:
    inputs = _Inputs(case, (0, *range(LAYERS, GROUP)))
    logprobs, probs = torch.empty_like(inputs.rows), torch.empty_like(inputs.rows)
    mixture, logs = torch.empty_like(probs[1:]), torch.empty_like(probs[1:])

    def run() -> Tensor:
        torch.log_softmax(inputs.rows, 1, out=logprobs)
        torch.softmax(inputs.rows, 1, out=probs)
        torch.log(torch.lerp(probs[1:], probs[0], 0.5, out=mixture), out=logs)
        own = probs.mul_(logprobs).sum(1)
        divergences = (own[0] + own[1:]) / 2 - mixture.mul_(logs).sum(1)
        log_q = logprobs[1 + int(divergences.argmax())].clamp_(min=LOG_FLOOR)
        return _plausible(logprobs[0] - log_q, logprobs[0])

    return inputs.call(run)


def _diversity(case: Case) -> Call:
    inputs = _Inputs(case, (0,))
    row, out, recent = inputs.rows[0], torch.empty(len(case.row)), case.text[: case.history]
    recent_ids = torch.tensor(recent)

    def run() -> Tensor:
        logits, ids = torch.topk(row, CANDIDATES, sorted=False)
        these, those = (normalize(inputs.vectors.index_select(0, i)) for i in (ids, recent_ids))
        cosines = (these @ those.T).amax(1).clamp_(min=0)
        return out.fill_(-math.inf).scatter_(0, ids, logits.sub_(cosines, alpha=2))

    return inputs.call(run)


def _mmr(case: Case) -> Call:
    inputs = _Inputs(case, ())
    vectors = inputs.vectors

    def run() -> Tensor:
        lengths = torch.linalg.vector_norm(vectors, dim=1)
        relevance = vectors.view(-1)[: len(vectors)] / 2
        scores, greatest, picked = relevance, torch.tensor(-1.0), []
        while True:
            score, pick = scores.max(0)
            picked.append(score)
            if len(picked) == PICKS:
                return torch.stack(picked)
            relevance[pick] = -math.inf
            cosines = vectors @ (vectors[pick] / lengths[pick]) / lengths
            greatest = torch.maximum(greatest, cosines)
            scores = relevance.sub(greatest, alpha=0.5)

    return inputs.call(run)


def _contrastive_search(case: Case) -> Call:
    inputs = _Inputs(case, ())
    these, those = inputs.vectors[:BEAMS], inputs.vectors[BEAMS:]
    relevance = inputs.vectors[0, :BEAMS]

    def run() -> Tensor:
        cosines = (normalize(these) @ those.T).div_(torch.linalg.vector_norm(those, dim=1))
        return (0.4 * relevance).sub_(cosines.amax(1), alpha=0.6)

    return inputs.call(run)


def _beams(case: Case) -> Call:
    inputs = _Inputs(case, range(BEAMS))
    logprobs, scores = torch.empty_like(inputs.rows), -0.5 * torch.arange(BEAMS)[:, None]
    seen = torch.tensor(case.text[: case.history], dtype=torch.long).expand(BEAMS, -1)
    penalty = case.setting("repetition_penalty")

    def run() -> Tensor:
        torch.log_softmax(inputs.rows, 1, out=logprobs)
        if case.history:
            logprobs.scatter_(1, seen, logprobs.gather(1, seen).mul_(penalty))
        return torch.topk(logprobs.add_(scores).view(-1), OFFERS).values

    return inputs.call(run)


def _speculation(case: Case) -> Call:
    """All stages after top-k run on the 40 survivors. Nothing is sorted but those."""
    inputs = _Inputs(case, range(LAYERS))
    top_k, top_p, min_p, temperature = map(case.setting, ("top_k", "top_p", "min_p", "temperature"))
    drafted = torch.empty(DRAFTED, 1, dtype=torch.long)

    def prepare(turn: int) -> None:
        drafted[:, 0] = _tensor(inputs.turn(turn).drafted, DRAFTED)
        inputs.prepare(turn)

    def run() -> tuple[int, int]:
        logits, ids = torch.topk(inputs.rows, int(top_k))
        probs = torch.softmax(logits, 1)
        dropped = (probs.cumsum(1) - probs >= top_p) | (probs < min_p * probs[:, :1])
        probs = torch.softmax(logits.div_(temperature).masked_fill_(dropped, -math.inf), 1)
        p = (probs[:DRAFTED] * (ids[:DRAFTED] == drafted)).sum(1)
        q = (probs[DRAFTS:] * (ids[DRAFTS:] == drafted)).sum(1)
        n = int((torch.rand(DRAFTED) * q < p).cumprod(0).sum())
        weights = probs[n]
        if n < DRAFTED:
            same = ids[n, :, None] == ids[DRAFTS + n]
            weights = (weights - (same * probs[DRAFTS + n]).sum(1)).clamp_(min=0)
        return n, int(ids[n, torch.multinomial(weights, 1)])

    def check(turn: int, answer: tuple[int, int]) -> bool:
        """Its random numbers are its own, so only that the token survives at its place."""
        accepted, token = answer
        return case.could_draw((turn * GROUP + accepted) % case.turns, token)

    return Call(run, check, prepare)


TORCH: dict[str, Opener] = {
    "method_contrast": _contrast,
    "method_contrast_logits": _contrast_logits,
    "method_guidance": _guidance,
    "method_dola": _dola,
    "method_diversity": _diversity,
    "method_mmr": _mmr,
    "method_contrastive_search": _contrastive_search,
    "method_beams": _beams,
    "method_beams_penalty": _beams,
    "method_speculation": _speculation,
}
