"""The share of the library's branches that the tests take, by gcov."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .. import cmocka, shell
from ..outcomes import Outcome, expect, summary
from ..paths import BUILD, ROOT

PACKAGES = cmocka.PACKAGES

_LEAST = 0.95
_OPTIONS = {
    "b_coverage": "true",
    "optimization": "0",
    # Forced inlining would count each copy's branches, also those that its constants rule out.
    "c_args": "-Dalways_inline=unused",
    "examples": "false",
}

Branch = tuple[str, int, int]  # file, line, and place among that line's branches


def check() -> Iterator[Outcome]:
    programs = cmocka.build("coverage", _OPTIONS, env={"CC": "gcc"})
    folder = BUILD / "coverage"
    for counts in folder.rglob("*.gcda"):
        counts.unlink()
    outcomes = cmocka.run(programs, env={"LOGITKIT_TEST_SCALE": "0.1"})
    failures = [f"{test.name}\n{test.detail}" for test in outcomes if test.status == "failed"]
    yield expect(f"the counted tests: {summary(outcomes)}", not failures, "\n".join(failures))
    yield _judge(folder)


def _judge(folder: Path) -> Outcome:
    taken = _branches(folder)
    missed = sorted(branch for branch, times in taken.items() if times == 0)
    listing = folder / "missed.txt"
    listing.write_text("".join(f"{file}:{line}: branch {i}\n" for file, line, i in missed))
    covered = len(taken) - len(missed)
    share = covered / len(taken)
    name = f"{covered} of {len(taken)} branches, {share:.1%}; the rest are in {listing}"
    return expect(name, share >= _LEAST, f"under {_LEAST:.0%}")


def _branches(folder: Path) -> Counter[Branch]:
    """How often each was taken. A header's branch is one, however many files compile it."""
    objects = [
        notes
        for notes in sorted((folder / "src").rglob("*.gcno"))
        # A backend that this CPU cannot run is left out.
        if "backend_" not in notes.parent.name or notes.with_suffix(".gcda").exists()
    ]
    taken: Counter[Branch] = Counter()
    command: shell.Command = ["gcov", "--json-format", "--stdout", "-b", *objects]
    for report in shell.output(command, cwd=folder).splitlines():
        for file in json.loads(report)["files"]:
            name = os.path.relpath(folder / file["file"], ROOT)
            for line in file["lines"] if name.startswith("src/") else ():
                for i, branch in enumerate(line["branches"]):
                    taken[name, line["line_number"], i] += branch["count"]
    return taken
