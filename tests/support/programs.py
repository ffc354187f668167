"""The C test programs, as pytest sees them. This runs two programs' tests in a build:

@programs.each("step/edits", "head/bounds")
def test_in_my_build(c_test):
    c_test(build, scale=0.1)
"""

import functools
import json
import os
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from tools.dev import meson, shell
from tools.dev.paths import ROOT

# It multiplies each part's own scale. Above 1, the parts leave nothing out either.
SCALE = float(os.environ.get("LOGITKIT_TEST_SCALE", 1))
only_when_long = pytest.mark.skipif(
    SCALE <= 1, reason="one more build of the library is slow; ./dev harden long runs it"
)

# These hold every kernel against the scalar backend, and the steps against the oracle.
_CORE = re.compile(
    r"(kernels|cpu)/.*|\w+/(table|digest)|library/(flags|same_bits)|head/calls|conformance/replay"
    r"|select/exact_cuts|step/(seeded|stages|edits|rows|corners)"
    r"|methods/(contrast|diversity|mmr|beam_step|score)"
)
# A program's name is its source's path under tests/c/, unless it starts with one of these.
_FOLDERS = {"conformance": "conformance", "llama": "integrations/llama_cpp/api"}


@dataclass(frozen=True)
class CTest:
    program: str
    name: str = ""  # none, if the whole program is one test
    is_optional: bool = False  # a build may lack the program

    def __str__(self):
        return f"{self.program}:{self.name}" if self.name else self.program


@dataclass(frozen=True)
class Outcome:
    """What became of one program."""

    status: int = 0
    printed: str = ""
    must_report: bool = False  # then silence means that it ran no test

    def verdicts(self):
        """By test and backend, the last that runner.c printed."""
        lines = re.findall(r"verdict of (\w+) \((\w+)\): ([^\r\n]*)", self.printed)
        return {(name, backend): verdict for name, backend, verdict in lines}


def each(*names, core_only=False):
    """Gives a function the tests of these programs, or else of all, as its argument `c_test`.

    With `core_only`, each of the other programs counts as one skipped test, unless the run is long.
    """
    slow = pytest.mark.skip(reason="only the core runs in this build; ./dev harden long runs all")
    tests = []
    for program in names or listed(meson.NATIVE.compile("build.ninja")):
        if core_only and SCALE <= 1 and not _CORE.fullmatch(program):
            tests.append(pytest.param(CTest(program), marks=slow))
        else:
            tests += [replace(test, is_optional=not names) for test in tests_of(program)]
    return pytest.mark.parametrize("c_test", tests, ids=str, indirect=True)


def tests_of(program):
    return [CTest(program, name) for name in sorted(_names_in(program)) or [""]]


@functools.cache
def _names_in(program):
    """From its source, so that -k can choose among its tests before anything is built."""
    folder, _, stem = program.partition("/")
    source = ROOT / "tests" / _FOLDERS.get(folder, f"c/{folder}") / f"{stem}.c"
    text = source.read_text(encoding="utf-8") if source.exists() else ""
    return set(re.findall(r"cmocka_unit_test\(\s*(\w+)\)", text))


def listed(folder):
    """Meson's description of each test program of a configured build, by name."""
    tests = json.loads((folder / "meson-info" / "intro-tests.json").read_text())
    return {test["name"]: test for test in tests}


def run(build, tests, *, by_name=False, scale=1, wrapper="", **env):
    """Builds and runs the tests' programs, and returns the Outcome of each that the build has.

    With `by_name`, the programs leave out their other tests.
    """
    known = listed(build.compile("build.ninja"))
    names = sorted({it.program for it in tests if it.program in known or not it.is_optional})
    assert names and known.keys() >= {*names}, f"the build {build.name} lacks one of {names}"
    build.compile(*(os.path.relpath(known[name]["cmd"][0], build.folder) for name in names))
    by_name = by_name and all(test.name for test in tests)
    env = {**build.env, "LOGITKIT_TEST_SCALE": str(scale * SCALE), "MALLOC_PERTURB_": "0", **env}
    env["LOGITKIT_TEST_NAME"] = " ".join({test.name for test in tests}) if by_name else ""
    with tempfile.TemporaryDirectory() as logs:  # another part may be running the same build
        command = ["meson", "test", "--no-rebuild", "--no-stdsplit", f"--logbase={logs}/run"]
        command += [f"--timeout-multiplier={max(SCALE, 1)}"]
        command += [f"--wrapper={wrapper}"] if wrapper else []
        done = shell.attempt([*command, *names], env=env, cwd=build.folder, merge=True)
        lines = [line for log in Path(logs).glob("*.json") for line in log.read_text().splitlines()]
    outcomes = {}
    for entry in map(json.loads, lines):
        name = re.split("[ :]", entry["name"])[-1]
        is_plain = any(suite.endswith(":plain") for suite in known[name]["suite"])
        status = entry["returncode"] or int(entry["result"] != "OK")
        outcomes[name] = Outcome(status, entry.get("stdout", ""), not (is_plain or by_name))
    assert sorted(outcomes) == names, done.stdout
    return outcomes


def judge(test, outcomes):
    """Fails or skips as the C test did. Otherwise returns what its program printed."""
    if test.program not in outcomes:
        pytest.skip("this build leaves it out")
    outcome = outcomes[test.program]
    verdicts = outcome.verdicts()
    own = {verdict for (name, _), verdict in verdicts.items() if test.name in ("", name)}
    is_explained = "unfinished" in verdicts.values()
    if unknown := test.name and {name for name, _ in verdicts} - _names_in(test.program):
        pytest.fail(f"name these with cmocka_unit_test() in {test.program}.c: {unknown}")
    if "unfinished" in own or (outcome.status and not is_explained):
        said = re.sub(r"(?m)^(verdict of |\[ +(RUN|OK) +\]).*\n", "", outcome.printed)
        pytest.fail(f"{test.program} ended with status {outcome.status}:\n{said}", pytrace=False)
    if is_explained and not own:
        pytest.fail(f"{test.program} ended in an earlier test", pytrace=False)
    if outcome.must_report and not verdicts:
        pytest.fail(f"{test.program} ran no test:\n{outcome.printed}", pytrace=False)
    if test.name and not own:
        pytest.skip("this build leaves it out")
    if reasons := sorted(own - {"passed"}):
        pytest.skip(reasons[0].removeprefix("skipped: "))
    return outcome.printed
