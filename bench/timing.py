"""The timing loop of every benchmark in Python.

A shared machine's speed drifts by more than most gains, so the things compared take turns, and a
speed-up is the median of the rounds' own ratios.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

Measure = TypeVar("Measure")


def seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def take_turns(
    ways: Sequence[Callable[[int], Measure]], rounds: int, warm_ups: int = 1
) -> list[list[Measure]]:
    """What each way returned in each round, whose number it is given. Another way goes first each
    time, since the first may warm the caches for the rest."""
    measures: list[list[Measure]] = [[] for _ in ways]
    for number in range(warm_ups + rounds):
        for place in range(len(ways)):
            way = (number + place) % len(ways)
            measures[way].append(ways[way](number))
    return [each[warm_ups:] for each in measures]


def tokens_per_second(generate: Callable[[int], int]) -> Callable[[int], float]:
    """Times `generate(round)`, which returns how many tokens it wrote."""

    def way(number: int) -> float:
        start = time.perf_counter()
        return generate(number) / (time.perf_counter() - start)

    return way


def speedup(
    stock: Sequence[float], ours: Sequence[float], target: float | None = None
) -> dict[str, object]:
    """The columns of a result, from each round's two speeds. Wide quartiles mean noise."""
    ratios = [mine / theirs for theirs, mine in zip(stock, ours, strict=True)]
    low, median, high = statistics.quantiles(ratios, method="inclusive")
    return {
        "stock": statistics.median(stock),
        "logitkit": statistics.median(ours),
        "times": median,
        "times target": f"≥ {target:g}" if target else "",
        "quartiles": f"{low:.2f} to {high:.2f}",
    }


def compare(
    stock: Callable[[int], int],
    ours: Callable[[int], int],
    rounds: int = 7,
    target: float | None = None,
) -> dict[str, object]:
    """The speed-up of a program that writes tokens, after one round to warm up."""
    theirs, mine = take_turns([tokens_per_second(stock), tokens_per_second(ours)], rounds)
    return speedup(theirs, mine, target)
