"""Each release's Python programs and pickles, on the installed package."""

import sys
from pathlib import Path

import pytest

from tools.dev import shell

_PROGRAMS = sorted(Path(__file__).parent.glob("*/*.py"))


@pytest.mark.parametrize("program", _PROGRAMS, ids=lambda it: f"{it.parent.name}/{it.name}")
def test_it_prints_what_was_recorded(program):
    printed = shell.output([sys.executable, program], cwd=program.parent)
    assert printed == program.with_suffix(".txt").read_text()
