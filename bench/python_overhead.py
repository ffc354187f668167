"""What a call from Python costs, on a row so short that the library's own work is next to none.

usage: python bench/python_overhead.py, with the package installed
"""

import importlib.util
import statistics
import timeit
from typing import Any

import numpy as np

import logitkit

_CALLS, _ROUNDS = 2000, 51


def main() -> None:
    row = np.arange(8, dtype=np.float32)
    names: dict[str, Any] = {
        "logitkit": logitkit,
        "sampler": logitkit.Sampler(8, temperature=0),
        "row": row,
        "bitmask": np.array([-1], np.int32),
        "out": np.empty_like(row),
    }
    calls = [
        "sampler.sample(row)",
        "sampler.sample(row, accept=True)",
        "sampler.sample(row, bitmask)",
        "sampler.accept(1)",
        "logitkit.argmax(row)",
        "logitkit.softmax(row)",
        "logitkit.softmax(row, out=out)",
        "sampler.sample_logprobs(row)",
        "row.max()",
    ]
    if importlib.util.find_spec("torch"):
        names["tensor"] = importlib.import_module("torch").from_numpy(row)
        names["bfloat16"] = names["tensor"].bfloat16()
        calls += ["sampler.sample(tensor)", "sampler.sample(bfloat16)"]
    timers = [timeit.Timer(call, globals=names) for call in calls]
    rounds = [[timer.timeit(_CALLS) for timer in timers] for _ in range(_ROUNDS)]
    for call, seconds in zip(calls, zip(*rounds, strict=True), strict=True):
        print(f"{call:36}{statistics.median(seconds) / _CALLS * 1e6:6.2f} µs")


if __name__ == "__main__":
    main()
