"""A run as Markdown tables, which also read well on a terminal."""

import re
from collections.abc import Sequence

from .bench_cases import Case, Result, Run
from .bench_targets import TARGETS, Verdict, against_floor, against_other_cases, against_peer

_FACTS = (
    *("cpu", "cpu_family", "cpu_model", "cpu_caches", "compiler", "logitkit"),
    *("llama.cpp", "transformers", "torch", "numpy", "xgrammar"),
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
    floor, peer = against_floor(case, result), against_peer(case, result)
    shown = {"R", "E", *(re.split(r"[+|]", peer.of) if peer else ())}
    others = (
        f"{number(time / result.median)}× {name}"
        for name, time in result.others.items()
        if name not in shown
    )
    peer_name = peer.of.replace("|", " or ").replace("+", " + ") if peer else ""
    return [
        *_case_cells(case),
        *(number(t) for t in (result.median, result.p99, result.others["R"], result.others["E"])),
        f"{number(floor.ratio)} {floor.of}",
        _limit(floor),
        f"{number(peer.ratio)}× {peer_name}" if peer else "",
        _limit(peer),
        ", ".join(others),
        f"{result.allocations:g}" if result.allocations else "",
    ]


def _cases_table(run: Run) -> str:
    headings = (
        *(*_CASE_HEADINGS, "µs", "p99", "R µs", "E µs", "over floor", "target"),
        *("faster than", "target", "and than", "allocations"),
    )
    return table(headings, [_row(c, run.results[c]) for c in sorted(run.results, key=_order)])


def _pairs_table(pairs: list[tuple[Case, Verdict]]) -> str:
    rows = [
        [*_case_cells(case), number(verdict.ratio), verdict.of, _limit(verdict)]
        for case, verdict in sorted(pairs, key=lambda pair: (pair[1].of[:12], _order(pair[0])))
    ]
    return table((*_CASE_HEADINGS, "ratio", "to the same with", "target"), rows)


def _verdicts(run: Run) -> list[Verdict]:
    verdicts = [verdict for _, verdict in against_other_cases(run)]
    for case, result in run.results.items():
        verdicts += filter(None, (against_floor(case, result), against_peer(case, result)))
    return [verdict for verdict in verdicts if verdict.limit is not None]


def markdown(run: Run) -> str:
    parts = ["; ".join(f"{key}: {run.context[key]}" for key in _FACTS if key in run.context)]
    if run.results:
        parts.append(_cases_table(run))
    if pairs := against_other_cases(run):
        parts.append(_pairs_table(pairs))
    parts += [f"FAILED {case}: {error}" for case, error in run.errors.items()]
    verdicts = _verdicts(run)
    missed = sum(verdict.missed for verdict in verdicts)
    parts.append(f"Targets: {len(verdicts) - missed} met, {missed} missed")
    return "\n\n".join(parts)
