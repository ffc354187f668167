"""Each stated limit, and one past it, under a cap on memory."""

import pytest

from tests.support import programs
from tools.dev import meson, shell


@pytest.fixture(scope="module")
def outcomes():
    """It is no test of meson's, since no sanitizer or emulator could run under the cap."""
    done = shell.attempt([meson.NATIVE.make("tests/c/library/limits")], merge=True, timeout=600)
    return {"library/limits": programs.Outcome(done.returncode, done.stdout, must_report=True)}


@pytest.mark.parametrize("test", programs.tests_of("library/limits"), ids=str)
def test_a_limit(test, outcomes):
    programs.judge(test, outcomes)
