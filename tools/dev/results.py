"""Benchmarks' results, which are all CSV, and tables of them.

A row is a case, and names its CPU. A column `X target` holds a bound on X, such as `≥ 1.15`.
logitkit-bench writes the same format.
"""

import csv
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import shell
from .paths import BUILD

Row = dict[str, str]


def path(name: str) -> Path:
    (BUILD / "results").mkdir(parents=True, exist_ok=True)
    return BUILD / "results" / f"{name}.csv"


def read(file: Path) -> list[Row]:
    return list(csv.DictReader(file.read_text(encoding="utf-8").splitlines()))


def _cpu() -> str:
    """With its family and model, since a virtual machine often hides the rest of the name."""
    info = Path("/proc/cpuinfo")
    facts = dict(re.findall(r"(.*?)\t+: (.*)", info.read_text() if info.exists() else ""))
    name = facts.get("model name", platform.machine())
    model = [facts[key] for key in ("cpu family", "model", "CPU part") if key in facts]
    return f"{name} ({'/'.join(model)})" if model else name


def misses(row: Row) -> list[str]:
    """The columns that miss their targets."""
    missed = []
    for column, value in row.items():
        if value and (target := row.get(f"{column} target")):
            sign, bound = target.split()
            if float(value) < float(bound) if sign == "≥" else float(value) > float(bound):
                missed.append(column)
    return missed


def _cell(row: Row, column: str, targets: bool) -> str:
    """A measured figure gets about three significant digits."""
    text = row.get(column, "")
    if re.fullmatch(r"-?\d+\.\d{3,}", text):
        value = float(text)
        text = f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"
    elif text.isdecimal():
        text = f"{int(text):,}"
    if text and targets and (target := row.get(f"{column} target")):
        text += f" ({target}{' MISS' * (column in misses(row))})"
    return text


def _table(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    texts = [f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines]
    texts.insert(1, f"|{'|'.join('-' * (width + 2) for width in widths)}|")
    return "\n".join(texts)


def show(
    rows: Sequence[Row], columns: Sequence[str], targets: bool = False, order: Sequence[str] = ()
) -> str:
    """A table in Markdown. A column may be `NAME>HEADING`. The last may be `X/Y`, which is a column
    of X for each value of Y, in `order` if they are there."""
    names = [column.partition(">")[0] for column in columns]
    headings = [column.rpartition(">")[2] for column in columns]
    value, _, across = names.pop().partition("/")
    lines: dict[tuple[str, ...], Row] = {}
    for row in rows:
        line = lines.setdefault(tuple(_cell(row, name, targets) for name in names), {})
        cell = _cell(row, value, targets)
        if line.setdefault(row[across] if across else headings[-1], cell) != cell:
            raise shell.DevError(f"the columns {names} do not tell this row from another: {row}")
    found = [heading for line in lines.values() for heading in line]
    last = [heading for heading in dict.fromkeys([*order, *found]) if heading in found]
    cells = [[*first, *(line.get(it, "") for it in last)] for first, line in lines.items()]
    return _table([[*headings[:-1], *last], *cells])


def save(name: str, cases: Sequence[Mapping[str, object]], **shared: str) -> None:
    """Writes the cases to build/results/NAME.csv, and prints them beside their targets."""
    if not cases:
        return
    shared["cpu"] = _cpu()
    rows = [
        {key: f"{it:.4f}" if isinstance(it, float) else str(it) for key, it in case.items()}
        | shared
        for case in cases
    ]
    with path(name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    columns = [key for key in cases[0] if not key.endswith(" target")]
    print(f"\n{show(rows, columns, targets=True)}\n\n{'; '.join(shared.values())}", flush=True)
    shell.say(f"Wrote {path(name)}")
