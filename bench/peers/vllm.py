"""vLLM's CPU kernels, called directly: its cuts in place, and then its Gumbel draw.

It is not charged for its Python, nor for chat's min_p and temperature. The draw is the faster of
the two kernels in its source, though its engine calls the other on x86.
"""

from collections.abc import Callable
from functools import partial

import torch

from tools.dev.vllm import KERNELS

from .host import Call, Calls, Case

torch.ops.load_library(KERNELS)  # type: ignore[no-untyped-call]


def _step(case: Case) -> Call:
    kernels, logits = torch.ops._C, torch.from_numpy(case.row)[None]
    top_k, top_p = int(case.setting("top_k")), case.setting("top_p")
    k, p = torch.tensor([top_k], dtype=torch.int32), torch.tensor([top_p])
    cuts: dict[tuple[bool, bool], Callable[[], None]] = {
        (True, True): partial(kernels.cpu_topk_topp_sampling.default, logits, k, p),
        (True, False): partial(kernels.cpu_topk_sampling.default, logits, k),
        (False, True): partial(kernels.cpu_topp_sampling.default, logits, p),
        (False, False): lambda: None,
    }
    cut = cuts[top_k > 0, top_p < 1]
    seed = torch.zeros(1, dtype=torch.int64)
    draw = partial(kernels.fused_gumbel_argmax.default, logits, seed)
    if case.setting("temperature") == 0:
        first = torch.zeros(1, dtype=torch.int64)
        arguments = logits, first, torch.zeros(1), seed, first, False, False, False
        draw = partial(kernels.gumbel_sample_cpu.default, *arguments)

    def run() -> torch.Tensor:
        cut()
        return draw()  # type: ignore[no-any-return]

    def check(turn: int, token: torch.Tensor) -> bool:
        seed.add_(1)
        if case.setting("min_p"):
            return bool((case.row > case.row[int(token)]).sum() < top_k)
        return case.could_draw(turn, int(token))

    return Call(run, check)


CALLS: dict[str, Calls] = {
    "vllm": dict.fromkeys(("greedy", "chat", "draw", "top_k", "top_p"), _step)
}
