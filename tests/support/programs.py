"""Reads what meson knows of its test programs, and what cmocka prints."""

import json
import os
import re
from pathlib import Path

import pytest

_PLAN = re.compile(r"^\[=+\] .*Running (\d+) test\(s\)\.\r?$", re.MULTILINE)
_TEST = re.compile(
    r"^\[ RUN +\] (?P<name>[^\n]+)\n(?P<said>.*?)"
    r"^\[ +(?P<verdict>OK|FAILED|SKIPPED|ERROR) +\] (?P=name)$",
    re.MULTILINE | re.DOTALL,
)
_VERDICTS = {"OK": "passed", "SKIPPED": "skipped", "FAILED": "failed", "ERROR": "failed"}

# It multiplies each part's own scale. Above 1, the parts leave nothing out either.
SCALE = float(os.environ.get("LOGITKIT_TEST_SCALE", 1))
only_when_long = pytest.mark.skipif(
    SCALE <= 1, reason="one more build of the library is slow; ./dev harden long runs it"
)

# These hold every kernel against the scalar backend, and the steps against the oracle.
_CORE = re.compile(
    r"(kernels|cpu)/.*|\w+/(table|digest)|library/flags|head/calls|conformance/replay"
    r"|library/same_bits|select/exact_cuts|step/(seeded|stages|edits|rows|corners)"
    r"|methods/(contrast|diversity|mmr|beam_step|score)"
)


def to_emulate(build, record):
    """The programs to run under emulation. Each of the others counts as one skipped test."""
    names = listed(build.compile("build.ninja"))
    chosen = [name for name in names if SCALE > 1 or _CORE.fullmatch(name)]
    for name in sorted(names.keys() - chosen):
        record(name, "skipped", "slow under emulation; ./dev harden long runs it")
    return chosen


def listed(folder):
    """Meson's description of each test program of a configured build, by name."""
    tests = json.loads((folder / "meson-info" / "intro-tests.json").read_text())
    return {test["name"]: test for test in tests}


def targets(build, names):
    programs = listed(build.compile("build.ninja"))
    return [str(Path(programs[name]["cmd"][0]).relative_to(build.folder)) for name in names]


def results(program, status, printed):
    """A name, a verdict and a message for each test. A crash, a missing test or no test at all is
    one more failure. A program in the suite `plain` has no cmocka, and is one test."""
    if ":plain / " in program:
        return [(program, "failed" if status else "passed", printed)]
    tests = list(_TEST.finditer(printed))
    found = [(f"{program}: {it['name']}", _VERDICTS[it["verdict"]], it["said"]) for it in tests]
    planned = sum(map(int, _PLAN.findall(printed)))
    explained = status > 0 and any(verdict == "failed" for _, verdict, _ in found)
    if not found or len(found) != planned or (status != 0 and not explained):
        rest = printed[tests[-1].end() if tests else 0 :]
        found.append((program, "failed", f"ran {len(found)} of {planned}, status {status}\n{rest}"))
    return found
