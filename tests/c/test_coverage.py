"""The share of the library's branches that the tests take, by gcov."""

import json
import os
from collections import Counter

from tests.support import host, programs
from tools.dev import meson, shell
from tools.dev.paths import ROOT

_OPTIONS = {
    "b_coverage": "true",
    "optimization": "0",
    # Forced inlining would count each copy's branches, also those that its constants rule out.
    "c_args": "-Dalways_inline=unused",
    "examples": "false",
}


def test_95_percent_are_taken():
    build = meson.NATIVE.but("coverage", env={"CC": "gcc"}, **_OPTIONS)
    for counts in build.folder.rglob("*.gcda"):
        counts.unlink()
    tests = [programs.CTest(name) for name in programs.listed(build.compile("build.ninja"))]
    outcomes = programs.run(build, tests, scale=0.1)
    assert not {name: it.printed for name, it in outcomes.items() if it.status}
    taken = branches(build.folder)
    missed = sorted(branch for branch, times in taken.items() if times == 0)
    listing = build.folder / "missed.txt"
    listing.write_text("".join(f"{file}:{line}: branch {i}\n" for file, line, i in missed))
    share = 1 - len(missed) / len(taken)
    print(f"{share:.1%} of {len(taken)} branches; the rest are in {listing}")
    assert share >= 0.95


def branches(folder):
    """How often each was taken. A header's branch is one, however many files compile it."""
    backends = {"scalar", "portable", "avx2", "avx512", "neon"}
    cannot_run = tuple(f"{name}_" for name in backends - {*host.BACKENDS})
    objects = [it for it in (folder / "src").rglob("*.gcno") if not it.name.startswith(cannot_run)]
    taken = Counter()
    command = ["gcov", "--json-format", "--stdout", "-b", *objects]
    for report in shell.output(command, cwd=folder).splitlines():
        for file in json.loads(report)["files"]:
            name = os.path.relpath(folder / file["file"], ROOT)
            for line in file["lines"] if name.startswith("src/") else ():
                for i, branch in enumerate(line["branches"]):
                    taken[name, line["line_number"], i] += branch["count"]
    return taken
