"""What a call from Python costs, on a row so short that the library's own work is next to none,
and what it costs to set a long list.
"""

import importlib.util
import platform
import statistics
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import logitkit
from bench import timing
from tools.dev import results


def _time(names: dict[str, Any], calls: list[str], repeats: int, rounds: int) -> list[Any]:
    def way(call: str) -> Callable[[int], float]:
        timer = timeit.Timer(call, globals=names)
        return lambda _round: timer.timeit(repeats)

    times = timing.take_turns([way(call) for call in calls], rounds)
    return [
        {"call": f"`{call}`", "µs": statistics.median(seconds) / repeats * 1e6}
        for call, seconds in zip(calls, times, strict=True)
    ]


def _calls() -> list[Any]:
    row = np.arange(8, dtype=np.float32)
    names: dict[str, Any] = {
        "logitkit": logitkit,
        "sampler": logitkit.Sampler(8, temperature=0),
        "staged": logitkit.Sampler(8, temperature=0, stages=logitkit.Stage("idle", lambda _: None)),
        "row": row,
        "ids": np.arange(8, dtype=np.int32),
        "bitmask": np.array([-1], np.int32),
        "out": np.empty_like(row),
    }
    calls = [
        "sampler.sample(row)",
        "sampler.sample(row, accept=True)",
        "sampler.sample(row, bitmask)",
        "sampler.sample(logitkit.SparseRow(ids, row))",
        "staged.sample(row)",
        "sampler.accept(1)",
        "sampler.top_k = 4",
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
    return _time(names, calls, 2000, 51)


def _lists() -> list[Any]:
    vocab, rng = 128_256, np.random.default_rng(0)
    ids, values = rng.permutation(vocab)[:32_000], rng.normal(size=32_000)
    matrix = rng.integers(vocab, size=(100_000, 3))
    names = {
        "sampler": logitkit.Sampler(vocab),
        "dict_of_32000": dict(zip(ids.tolist(), values.tolist(), strict=True)),
        "arrays_of_32000": (ids, values),
        "lists_100000_by_3": matrix.tolist(),
        "array_100000_by_3": matrix,
    }
    calls = [
        "sampler.bias = dict_of_32000",
        "sampler.bias = arrays_of_32000",
        "sampler.banned_sequences = lists_100000_by_3",
        "sampler.banned_sequences = array_100000_by_3",
    ]
    return _time(names, calls, 1, 11)


if __name__ == "__main__":
    software = f"Python {platform.python_version()}, numpy {np.__version__}"
    results.save("python-calls", _calls() + _lists(), software=software)
