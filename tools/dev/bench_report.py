"""A run as Markdown tables, which also read well on a terminal."""

from collections.abc import Sequence

from .bench_cases import FACTS, Case, Result, Run
from .bench_targets import (
    TARGETS,
    Verdict,
    against_floor,
    against_other_cases,
    against_rivals,
    verdicts,
)

_CASE_HEADINGS = ("workload", "rows", "V", "type", "cache", "backend")


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Columns that are empty in every row are left out."""
    columns = [column for column in zip(headings, *rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    lines = [
        "| "
        + " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        + " |"
        for line in zip(*columns, strict=True)
    ]
    lines.insert(1, "|" + "|".join("-" * (width + 2) for width in widths) + "|")
    return "\n".join(lines)


def number(value: float) -> str:
    """About three significant digits, never in scientific notation."""
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def _case_cells(case: Case) -> list[str]:
    return [case.workload, case.rows, f"{case.vocab:,}", case.dtype, case.cache, case.backend]


def _limit(verdict: Verdict | None) -> str:
    if verdict is None or verdict.limit is None:
        return ""
    return f"{'≥' if verdict.at_least else '≤'} {verdict.limit:g}{' MISS' * verdict.missed}"


def _order(case: Case) -> tuple[object, ...]:
    """Workloads with targets come first, as in the table of targets."""
    targeted = [target.workload for target in TARGETS]
    place = targeted.index(case.workload) if case.workload in targeted else len(targeted)
    return (place, case.workload, case.cache != "warm", case.dtype != "f32", *case[3:], *case[1:3])


def _row(case: Case, result: Result) -> list[str]:
    floor = against_floor(case, result)
    rivals = (
        f"{number(rival.ratio)}× {rival.of}{f' ({_limit(rival)})' * rival.missed}"
        for rival in against_rivals(case, result)
    )
    return [
        *_case_cells(case),
        *(number(t) for t in (result.median, result.p99, result.others["R"], result.others["E"])),
        f"{number(floor.ratio)} {floor.of}",
        _limit(floor),
        ", ".join(rivals),
        f"{result.allocations:g}" if result.allocations else "",
    ]


def _cases_table(run: Run) -> str:
    headings = (
        *(*_CASE_HEADINGS, "µs", "p99", "R µs", "E µs", "over floor", "target"),
        *("faster than", "allocations"),
    )
    return table(headings, [_row(c, run.results[c]) for c in sorted(run.results, key=_order)])


def _pairs_table(pairs: list[tuple[Case, Verdict]]) -> str:
    rows = [
        [*_case_cells(case), number(verdict.ratio), verdict.of, _limit(verdict)]
        for case, verdict in sorted(pairs, key=lambda pair: (pair[1].of[:12], _order(pair[0])))
    ]
    return table((*_CASE_HEADINGS, "ratio", "to the same with", "target"), rows)


def markdown(run: Run) -> str:
    parts = ["; ".join(f"{key}: {run.context[key]}" for key in FACTS if key in run.context)]
    if run.results:
        parts.append(_cases_table(run))
    if pairs := against_other_cases(run):
        parts.append(_pairs_table(pairs))
    parts += [f"FAILED {case}: {error}" for case, error in run.errors.items()]
    missed = [verdict.missed for _, verdict in verdicts(run)]
    parts.append(f"Targets: {missed.count(False)} met, {missed.count(True)} missed")
    return "\n\n".join(parts)
