"""Highway's partial sort. In a step it is charged for the top-k alone."""

import ctypes as ct
from functools import partial

import numpy as np

from .host import Call, Calls, Case
from .kernels import are_best


def _top_k(k: int, case: Case) -> Call:
    pairs = np.empty((len(case.row), 2), np.uint32)
    arguments = ct.c_void_p(case.row.ctypes.data), len(case.row), k, ct.c_void_p(pairs.ctypes.data)
    run = partial(case.library.highway_top_k, *arguments)
    return Call(run, lambda _turn, _answer: are_best(case.row, pairs[:k, 0]))


CALLS: dict[str, Calls] = {
    "highway": {
        **dict.fromkeys(("chat", "top_k", "lk_top_k_40"), partial(_top_k, 40)),
        "lk_top_k_1000": partial(_top_k, 1000),
    }
}
