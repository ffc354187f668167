"""Plants each fault of tests/c/planted.txt in a copy of the tree: a test must catch it."""

import re
from pathlib import Path

import pytest

from tests.suites import cmocka
from tools.dev import shell
from tools.dev.paths import ROOT

_COPIED = ("docs", "include", "packaging", "src", "tests", "meson.build", "meson_options.txt")
_OPTIONS = ("-Dtests=true", "-Dsleef=enabled", "-Dbatch=disabled", "-Doptimization=1")
_ENTRY = re.compile(r"(?P<what>.+)\n(?P<file>\S+) (?P<test>\S+)\n- (?P<old>.+)\n\+ ?(?P<new>.*)")
_LIST = (ROOT / "tests/c/planted.txt").read_text().strip().split("\n\n")[1:]
_FAULTS = [_ENTRY.fullmatch(entry).groupdict() for entry in _LIST]


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    tree = tmp_path_factory.mktemp("planted")
    shell.output(["cp", "-R", *_COPIED, tree])
    shell.output(["meson", "setup", tree / "build", tree, *_OPTIONS])
    return tree


def fails(build, name):
    """Builds a test program, and runs it as far as its first failure."""
    program = cmocka.listed(build)[name]
    shell.output(["ninja", "-C", build, Path(program["cmd"][0]).relative_to(build)])
    command = ["prlimit", "--cpu=120", "--core=0", *program["cmd"]]  # a loop may be endless now
    env = {**program["env"], "CMOCKA_TEST_ABORT": "1"}
    return shell.attempt(command, env=env, cwd=build).returncode != 0


@pytest.mark.parametrize("fault", _FAULTS, ids=lambda fault: fault["what"])
def test_its_test_catches_a_fault(fault, tree):
    assert not fault["test"].endswith("/digest"), "it notices any change, and understands none"
    path = tree / fault["file"]
    sound = path.read_text()
    assert sound.count(fault["old"]) == 1
    path.write_text(sound.replace(fault["old"], fault["new"]))
    try:
        assert fails(tree / "build", fault["test"])
    finally:
        path.write_text(sound)


@pytest.mark.parametrize("name", sorted({fault["test"] for fault in _FAULTS}))
def test_with_no_fault_it_passes(name, tree):
    assert not fails(tree / "build", name)
