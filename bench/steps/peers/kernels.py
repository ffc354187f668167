"""Single kernels in NumPy, PyTorch and xgrammar. Large outputs are allocated once."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from xgrammar.kernels.apply_token_bitmask_inplace_cpu import apply_token_bitmask_inplace_cpu

from .host import Call, Case, Opener


def _are_best(row: Any, ids: Any) -> bool:
    """Whether these ids are the row's best, in order."""
    logits = row[np.asarray(ids).reshape(-1)]
    return bool((np.diff(logits) <= 0).all() and (row > logits[-1]).sum() < len(logits))


def _close(value: Any, expected: Any) -> bool:
    return abs(float(value) - float(expected)) < 0.01


def _log_mass(row: Any) -> float:
    return float(row.max() + np.log(np.exp(row - row.max()).sum(dtype=np.float64)))


def _selecting(case: Case, run: Callable[[], Any]) -> Call:
    return Call(run, lambda _turn, ids: _are_best(case.row, ids))


def _numpy_max(case: Case) -> Call:
    return Call(case.row.max, lambda _turn, best: best == case.row[case.row.argmax()])


def _numpy_top_k(k: int, case: Case) -> Call:
    def run() -> Any:
        ids = np.argpartition(case.row, -k)[-k:]
        return ids[np.argsort(case.row[ids])[::-1]]

    return _selecting(case, run)


def _torch_top_k(k: int, case: Case) -> Call:
    row = torch.from_numpy(case.row)
    return _selecting(case, lambda: torch.topk(row, k).indices)


def _torch_softmax(case: Case) -> Call:
    row, out = torch.from_numpy(case.row), torch.empty(len(case.row))
    run = partial(torch.softmax, row, 0, out=out)
    return Call(run, lambda _turn, probs: _close(probs.sum(), 1))


def _torch_log_softmax(case: Case) -> Call:
    row, out = torch.from_numpy(case.row), torch.empty(len(case.row))
    run = partial(torch.log_softmax, row, 0, out=out)
    return Call(run, lambda _turn, logprobs: _close(row[0] - logprobs[0], _log_mass(case.row)))


def _torch_logsumexp(case: Case) -> Call:
    run = partial(torch.logsumexp, torch.from_numpy(case.row), 0)
    return Call(run, lambda _turn, value: _close(value, _log_mass(case.row)))


def _torch_score(case: Case) -> Call:
    """Token 0's logprob alone: PyTorch is not charged for its rank."""
    row, out = torch.from_numpy(case.row), torch.empty(len(case.row))
    return Call(
        lambda: torch.log_softmax(row, 0, out=out)[0],
        lambda _turn, logprob: _close(row[0] - logprob, _log_mass(case.row)),
    )


def _torch_logprobs(case: Case) -> Call:
    """The top 20 logprobs alone: PyTorch is not charged for drawing a token."""
    row, out = torch.from_numpy(case.row), torch.empty(len(case.row))
    return Call(
        lambda: torch.topk(torch.log_softmax(row, 0, out=out), 20),
        lambda _turn, top: _close(top.values[0], case.row.max() - _log_mass(case.row)),
    )


def _xgrammar_mask(case: Case) -> Call:
    row, bitmask = torch.from_numpy(case.row)[None], torch.from_numpy(case.bitmask)[None]

    def check(_turn: int, _answer: None) -> bool:
        allowed = np.unpackbits(case.bitmask.view(np.uint8), count=len(case.row), bitorder="little")
        return np.array_equal(np.isfinite(case.row), allowed)

    return Call(partial(apply_token_bitmask_inplace_cpu, row, bitmask), check)


NUMPY: dict[str, Opener] = {
    "read_floor": _numpy_max,
    "lk_argmax": lambda case: _selecting(case, case.row.argmax),
    "lk_top_k_40": partial(_numpy_top_k, 40),
    "lk_top_k_1000": partial(_numpy_top_k, 1000),
}
TORCH: dict[str, Opener] = {
    "lk_argmax": lambda case: _selecting(case, torch.from_numpy(case.row).argmax),
    "lk_top_k_40": partial(_torch_top_k, 40),
    "lk_top_k_1000": partial(_torch_top_k, 1000),
    "lk_softmax": _torch_softmax,
    "lk_log_softmax": _torch_log_softmax,
    "lk_logsumexp": _torch_logsumexp,
    "lk_score": _torch_score,
    "logprobs": _torch_logprobs,
}
XGRAMMAR = dict.fromkeys(("bitmask_1", "bitmask_99", "lk_apply_bitmask"), _xgrammar_mask)
