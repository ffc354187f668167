"""A benchmark's figures as CSV in build/results/NAME.csv, and as a table.

A row is a case, and names its CPU. A column `X target` holds a bound on X, such as `≥ 1.15`.
A benchmark in Python calls `save`. For a program that prints CSV:

    python3 -m tools.dev.results NAME PROGRAM [ARGUMENT...]
"""

import csv
import platform
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import shell
from .bench_report import number, table
from .paths import BUILD

Row = dict[str, str]


def _cpu() -> str:
    """With its family and model, since a virtual machine often hides the rest of the name."""
    info = Path("/proc/cpuinfo")
    facts = dict(re.findall(r"(.*?)\t+: (.*)", info.read_text() if info.exists() else ""))
    name = re.sub(r"\(R\)|\(TM\)| Processor", "", facts.get("model name", platform.machine()))
    model = [facts[key] for key in ("cpu family", "model", "CPU part") if key in facts]
    return f"{name} ({'/'.join(model)})" if model else name


def _cell(row: Row, column: str) -> str:
    """A figure beside its target, in bold if it misses that."""
    text = value = row.get(column, "")
    if re.fullmatch(r"\d+(\.\d{3,})?", value):
        text = number(float(value)) if "." in value else f"{int(value):,}"
    if not (value and (target := row.get(f"{column} target"))):
        return text
    sign, bound = target.split()
    met = float(value) >= float(bound) if sign == "≥" else float(value) <= float(bound)
    return f"{text} ({target})" if met else f"**{text}** ({target})"


def show(rows: Sequence[Row], columns: Sequence[str]) -> str:
    """A table, over a line with the CPU and the software if all rows share them.

    The last column may be `X/Y`, which is a column of X for each value of Y.
    """
    shared = [key for key in ("cpu", "software") if len({row.get(key) for row in rows}) == 1]
    columns = [it for it in dict.fromkeys(["cpu", *columns]) if it not in shared]
    value, _, across = columns.pop().partition("/")
    lines: dict[tuple[str, ...], Row] = {}
    for row in rows:
        line = lines.setdefault(tuple(_cell(row, column) for column in columns), {})
        heading = row[across] if across else value
        if heading in line:
            raise shell.DevError(f"the columns {columns} do not tell this row from another: {row}")
        line[heading] = _cell(row, value)
    last = list(dict.fromkeys(heading for line in lines.values() for heading in line))
    cells = [[*first, *(line.get(it, "") for it in last)] for first, line in lines.items()]
    facts = "; ".join(rows[0][key] for key in shared if rows[0].get(key))
    return f"{table([*columns, *last], cells)}\n\n{facts}".strip()


def save(name: str, cases: Sequence[Mapping[str, object]], **shared: str) -> None:
    """Writes the cases to build/results/NAME.csv, and prints them."""
    if not cases:
        return
    shared["cpu"] = _cpu()
    rows = [
        {key: f"{it:.4f}" if isinstance(it, float) else str(it) for key, it in case.items()}
        | shared
        for case in cases
    ]
    path = BUILD / "results" / f"{name}.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    print(f"\n{show(rows, [key for key in rows[0] if not key.endswith(' target')])}", flush=True)
    shell.say(f"Wrote {path}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    printed = list(csv.DictReader(shell.output(sys.argv[2:]).splitlines()))
    if not printed:
        sys.exit(f"{sys.argv[2]} printed no figures")
    save(sys.argv[1], printed)
