"""Compare two benchmark runs, and name what got slower.

Each case is taken over its nearest floor in its own run, so that a machine which was slower
as a whole blames no code. The status is 1 if a case got slower or failed.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

from .bench_cases import Case, Run, load
from .bench_report import number, table
from .shell import DevError


class Change(NamedTuple):
    case: Case
    floor: str
    before: float
    after: float

    @property
    def factor(self) -> float:
        return self.after / self.before


def changes(before: Run, after: Run) -> list[Change]:
    """One for each case that both runs timed, the worst first."""
    found = []
    for case in before.results.keys() & after.results.keys():
        old, new = before.results[case], after.results[case]
        floor = old.nearest_floor
        found.append(Change(case, floor, old.over(floor), new.over(floor)))
    return sorted(found, key=lambda change: (-change.factor, change.case))


def _section(title: str, found: list[Change]) -> str:
    rows = [
        [
            str(change.case),
            f"{number(change.before)} {change.floor}",
            f"{number(change.after)} {change.floor}",
            f"{change.factor - 1:+.0%}",
        ]
        for change in found
    ]
    return f"{title}\n\n{table(('case', 'before', 'after', 'change'), rows)}\n"


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench-compare", description=__doc__)
    parser.add_argument("before", type=Path, help="a run's JSON")
    parser.add_argument("after", type=Path, help="a later run's JSON")
    parser.add_argument(
        "--threshold", type=float, default=10, help="the percent that counts (default: 10)"
    )
    args = parser.parse_args(argv)
    if not args.threshold >= 0:
        parser.error("the threshold is at least 0")

    before, after = load(args.before), load(args.after)
    common = changes(before, after)
    if not common and not after.errors:
        raise DevError("the runs have no case in common")
    limit = 1 + args.threshold / 100
    slower = [change for change in common if change.factor > limit]
    faster = [change for change in common if change.factor < 1 / limit]

    if before.context.get("cpu") != after.context.get("cpu"):
        print("The runs are from different CPUs.\n")
    for title, found in (("Faster", faster), ("Slower", slower)):
        if found:
            print(_section(title, found))
    for case, error in after.errors.items():
        print(f"FAILED {case}: {error}")
    unmatched = len(before.results.keys() ^ after.results.keys())
    print(
        f"{len(slower)} slower, {len(faster)} faster, "
        f"{len(common) - len(slower) - len(faster)} unchanged, {unmatched} in one run only"
    )
    return int(bool(slower or after.errors))
