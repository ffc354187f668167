"""Whole steps: as transformers' `generate` makes them, and by vLLM's CPU kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers

from bench import timing
from tools.dev.vllm import TIMED_KERNELS

from .host import Call, Case

torch.ops.load_library(TIMED_KERNELS)  # type: ignore[no-untyped-call]

# In the order of the llama.cpp preset, so that all keep the same tokens. Top-k comes early,
# which also suits transformers. Each has its setting, that setting's type and its neutral value.
_PROCESSORS: tuple[tuple[Any, str, type, float], ...] = (
    (transformers.NoRepeatNGramLogitsProcessor, "no_repeat_ngram_size", int, 0),
    (transformers.TopKLogitsWarper, "top_k", int, 0),
    (transformers.TypicalLogitsWarper, "typical_p", float, 1),
    (transformers.TopPLogitsWarper, "top_p", float, 1),
    (transformers.MinPLogitsWarper, "min_p", float, 0),
    (transformers.TemperatureLogitsWarper, "temperature", float, 1),
    (transformers.EpsilonLogitsWarper, "epsilon_cutoff", float, 0),
    (transformers.EtaLogitsWarper, "eta_cutoff", float, 0),
)


def transformers_step(case: Case) -> Call | None:
    if not case.is_step(*(name for _, name, _, _ in _PROCESSORS)):
        return None
    scores = torch.from_numpy(case.row)[None]
    if case.setting("temperature") == 0:
        return Call(lambda: int(torch.argmax(scores, dim=-1)), case.could_draw)
    history = text = torch.tensor([case.text])
    # Called one by one, since LogitsProcessorList inspects each signature at every step.
    processors = [
        make(kind(case.setting(name)))
        for make, name, kind, neutral in _PROCESSORS
        if case.setting(name) != neutral
    ]

    def prepare(turn: int) -> None:
        nonlocal history
        history = text[:, : case.history + turn]

    def run() -> int:
        edited = scores
        for processor in processors:
            edited = processor(history, edited)
        return int(torch.multinomial(torch.softmax(edited, dim=-1), 1))

    return Call(run, case.could_draw, prepare)


def _vllm_can_do(case: Case) -> bool:
    """After a top-k, min-p and temperature are nearly free, and it is not charged for them."""
    few = case.setting("top_k") > 0 or case.setting("temperature") == 0
    return case.is_step("top_k", "top_p", *(["min_p", "temperature"] if few else []))


def _allowed(case: Case, turn: int, token: int) -> bool:
    if top_k := case.setting("top_k"):
        return bool(np.isfinite(case.row[token]) and np.isfinite(case.row).sum() <= top_k)
    return case.could_draw(turn, token)


def vllm_cut(case: Case) -> Call | None:
    """Its exact top-k and top-p, which masks the row in place."""
    top_k, top_p = int(case.setting("top_k")), case.setting("top_p")
    if not _vllm_can_do(case) or (not top_k and top_p == 1):
        return None
    k = torch.tensor([top_k], dtype=torch.int32) if top_k else None
    p = torch.tensor([top_p]) if top_p < 1 else None
    cut = partial(torch.ops._C.cpu_topk_topp_exact.default, torch.from_numpy(case.row)[None], k, p)

    def check(turn: int, _answer: None) -> bool:
        worst_kept = np.where(np.isfinite(case.row), case.row, np.inf).argmin()
        return _allowed(case, turn, int(worst_kept))

    return Call(cut, check)


def vllm_step(case: Case) -> Call | None:
    """Its cut, and then whichever of its draws is the fastest on this case's rows."""
    if not _vllm_can_do(case):
        return None
    kernels, logits = torch.ops._C, torch.from_numpy(case.row)[None]
    cut = call.run if (call := vllm_cut(case)) else lambda: None
    greedy, seed, first = case.setting("temperature") == 0, torch.tensor([0]), torch.tensor([0])
    arguments = logits, first, torch.tensor([float(not greedy)]), seed, first, False, False, False
    draws: list[Callable[[], torch.Tensor]] = [
        partial(kernels.gumbel_sample_cpu.default, *arguments),
        partial(kernels.greedy_argmax.default, logits)
        if greedy
        else partial(kernels.fused_gumbel_argmax.default, logits, seed),
    ]
    cut()
    draw = min(draws, key=lambda it: min(timing.seconds(it) for _ in range(5)))

    def run() -> torch.Tensor:
        cut()
        return draw()

    def check(turn: int, token: torch.Tensor) -> bool:
        seed.add_(1)
        return _allowed(case, turn, int(token))

    return Call(run, check)
