"""Plants each fault of tests/c/planted.txt in a copy of the tree: a test must catch it."""

import functools
import re
from pathlib import Path

import pytest

from tests.support import host, programs
from tools.dev import shell
from tools.dev.paths import ROOT

_COPIED = (
    "include",
    "integrations",
    "packaging",
    "src",
    "tests",
    "meson.build",
    "meson_options.txt",
)
_OPTIONS = ("-Dtests=true", "-Dsleef=enabled", "-Dbatch=disabled", "-Doptimization=1")
_ENTRY = re.compile(r"(?P<what>.+)\n(?P<file>\S+) (?P<test>\S+)\n- (?P<old>.+)\n\+ ?(?P<new>.*)")
_LIST = (ROOT / "tests/c/planted.txt").read_text().strip().split("\n\n")[1:]
_FAULTS = [_ENTRY.fullmatch(entry).groupdict() for entry in _LIST]
_FAULTS.sort(key=lambda fault: fault["file"])  # a file is then seldom rebuilt just to mend it

# Most faults show in a short run on one backend. Only the others get the whole program.
_EFFORTS = (
    (("LOGITKIT_TEST_SCALE", "0.1"), ("LOGITKIT_TEST_BACKEND", host.BACKENDS[-1])),
    (("LOGITKIT_TEST_SCALE", "1"), ("LOGITKIT_TEST_BACKEND", host.BACKENDS[-1])),
    (("LOGITKIT_TEST_SCALE", "1"),),
)

by_fault = pytest.mark.parametrize("fault", _FAULTS, ids=lambda fault: fault["what"])


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    tree = tmp_path_factory.mktemp("planted")
    shell.output(["cp", "-R", *_COPIED, tree])
    shell.output(["meson", "setup", tree / "build", tree, *_OPTIONS])
    return tree


def fails(build, name, effort):
    """Builds a test program, and runs it as far as its first failure."""
    program = programs.listed(build)[name]
    shell.output(["ninja", "-C", build, Path(program["cmd"][0]).relative_to(build)])
    command = ["prlimit", "--cpu=120", "--core=0", *program["cmd"]]  # a loop may be endless now
    env = {**program["env"], **dict(effort), "CMOCKA_TEST_ABORT": "1"}
    return shell.attempt(command, env=env, cwd=build).returncode != 0


fails_with_no_fault = functools.cache(fails)


@by_fault
def test_an_entry_matches_the_code(fault):
    assert not fault["test"].endswith("/digest"), "it notices any change, and understands none"
    assert (ROOT / "tests/c" / f"{fault['test']}.c").exists()
    assert (ROOT / fault["file"]).read_text().count(fault["old"]) == 1


@by_fault
def test_its_test_catches_a_fault(fault, tree):
    path, build, name = tree / fault["file"], tree / "build", fault["test"]
    sound = path.read_text()
    path.write_text(sound.replace(fault["old"], fault["new"]))
    try:
        effort = next((effort for effort in _EFFORTS if fails(build, name, effort)), None)
    finally:
        path.write_text(sound)
    assert effort, f"{name} passes with the fault"
    assert not fails_with_no_fault(build, name, effort)
