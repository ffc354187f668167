"""Run the tests on every backend, and the linters."""

import argparse
import textwrap
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed
from types import ModuleType

from . import apt, cli, shell
from .outcomes import Outcome, summary

# A second part keeps the cores busy while the first configures or waits for its last program.
_PARTS_AT_ONCE = 2


def main(argv: list[str]) -> int:
    parts = cli.modules_with("check", "tools.dev.checks")
    parser = argparse.ArgumentParser(
        prog="./dev test",
        description=__doc__,
        epilog=f"parts:\n{cli.listing(parts)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="the default is all")
    parser.add_argument("-v", "--verbose", action="store_true", help="list passed tests too")
    arguments = parser.parse_args(argv)
    if unknown := [name for name in arguments.parts if name not in parts]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(parts)}")
    chosen = {name: parts[name] for name in arguments.parts or parts}

    apt.install(*(package for part in chosen.values() for package in getattr(part, "PACKAGES", ())))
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
    """A part that breaks off or tests nothing has failed, and the others go on."""
    start = time.monotonic()
    outcomes: list[Outcome] = []
    try:
        outcomes.extend(part.check())
    except shell.DevError as error:
        outcomes.append(Outcome("could not finish", "failed", str(error)))
    except Exception:
        outcomes.append(Outcome("could not finish", "failed", traceback.format_exc()))
    return outcomes or [Outcome("ran no test", "failed")], time.monotonic() - start


def _report(part: str, outcomes: list[Outcome], seconds: float, verbose: bool) -> None:
    for outcome in outcomes:
        if verbose or outcome.status != "passed":
            print(f"{outcome.status.upper()} {part}: {outcome.name}")
            if outcome.detail:
                print(textwrap.indent(outcome.detail.rstrip(), "    "))
    print(f"{part:12}{seconds:4.0f} s  {summary(outcomes)}", flush=True)
