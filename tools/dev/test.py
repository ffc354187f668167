"""Run the tests on every backend, and the linters."""

import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from types import ModuleType

from . import apt, parts, shell
from .outcomes import Outcome, summary

# A second part keeps the cores busy while the first configures or waits for its last program.
_PARTS_AT_ONCE = 2


def main(argv: list[str]) -> int:
    parser = parts.Parser("test", __doc__, "tools.dev.checks")
    parser.add_argument("-v", "--verbose", action="store_true", help="list passed tests too")
    arguments = parser.parse_args(argv)
    chosen = parser.chosen(arguments.parts)

    apt.install(*(package for part in chosen.values() for package in parts.packages(part)))
    shell.say(f"Running: {' '.join(chosen)}")
    everything: list[Outcome] = []
    pool = ThreadPoolExecutor(_PARTS_AT_ONCE)
    try:
        running = {pool.submit(_run, part): name for name, part in chosen.items()}
        for future in as_completed(running):
            outcomes, seconds = future.result()
            _report(running[future], outcomes, seconds, arguments.verbose)
            everything += outcomes
    finally:
        pool.shutdown(cancel_futures=True)
    print(summary(everything))
    return int(any(outcome.status == "failed" for outcome in everything))


def _run(part: ModuleType) -> tuple[list[Outcome], float]:
    start = time.monotonic()
    return list(parts.outcomes(part)), time.monotonic() - start


def _report(part: str, outcomes: list[Outcome], seconds: float, verbose: bool) -> None:
    for outcome in outcomes:
        if verbose or outcome.status != "passed":
            parts.report(part, outcome)
    print(f"{part:12}{seconds:4.0f} s  {summary(outcomes)}", flush=True)
