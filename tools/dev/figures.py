"""Write the tables of README.md and docs/performance.md from the results in bench/results/.

A table stands between <!-- figures: FILES ARGUMENT... --> and <!-- end -->. FILES is a pattern, and
a row's column `file` is its file's name without .csv. An argument is one of:

  COLUMN or COLUMN>HEADING   a column to show
  COLUMN=VALUE|VALUE>LABEL   the rows to show; an empty VALUE is for rows that lack the column
  X/Y, as the last           a column of X for each value of Y
"""

import argparse
import re
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from . import results, shell
from .paths import ROOT

PAGES = (ROOT / "README.md", ROOT / "docs/performance.md")
_RESULTS = ROOT / "bench/results"
_BLOCK = re.compile(r"(<!-- figures: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)


def _table(files: str, *arguments: str) -> str:
    rows = [
        row | {"file": file.stem, "cpu": re.sub(r" \([^ ]*/[^ ]*\)$", "", row["cpu"])}
        for file in sorted(_RESULTS.glob(files), key=lambda file: file.stem)
        for row in results.read(file)
    ]
    order: list[str] = []
    for column, values in (it.split("=") for it in arguments if "=" in it):
        labels = {it.partition(">")[0]: it.rpartition(">")[2] for it in values.split("|")}
        rows = [
            row | {column: labels[row.get(column, "")]}
            for row in rows
            if row.get(column, "") in labels
        ]
        order += labels.values() if arguments[-1].endswith(f"/{column}") else ()
    columns = [it for it in arguments if "=" not in it]
    if not all(any(re.split("[/>]", it)[0] in row for row in rows) for it in columns):
        raise shell.DevError(f"{files} lacks the rows or a column of: {shlex.join(arguments)}")
    return results.show(rows, columns, order=order)


def written(page: str) -> str:
    """The page, with each of its tables as the results give it."""
    return _BLOCK.sub(lambda it: f"{it[1]}{_table(*shlex.split(it[2]))}\n{it[3]}", page)


def publish(files: Iterable[Path]) -> None:
    for file in files:
        if not file.is_file():
            raise shell.DevError(f"there is no file {file}")
        shutil.copy(file, _RESULTS)
    for page in PAGES:
        page.write_text(written(page.read_text(encoding="utf-8")), encoding="utf-8")


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="./dev figures", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path, help="results to copy there first")
    publish(parser.parse_args(argv).files)
    return 0
