"""The counting itself: a failure, a crash or a program that ran no test never passes."""

import sys

import pytest

from tests.suites import cmocka
from tools.dev import meson, shell

_VERDICTS = {
    "behave": "passed passed",
    "fail": "passed failed",
    "skip": "passed skipped",
    "abort": "passed failed",
    "exit": "passed failed",
    "no-test": "failed",
    "bad-status": "passed passed failed",
}


@pytest.mark.parametrize("way", _VERDICTS)
def test_a_program_that_misbehaves(way):
    command = [meson.NATIVE.make("tests/runner/misbehave"), way]
    done = shell.attempt(command, env={"LOGITKIT_TEST_NAME": ""}, merge=True)
    results = cmocka.results(way, done.returncode, done.stdout)
    assert " ".join(verdict for _, verdict, _ in results) == _VERDICTS[way]


def test_a_child_inherits_no_flags():
    assert shell.attempt(["printenv", "PYTEST_ADDOPTS"]).stdout == ""


def test_nor_when_the_user_gave_some():
    command = [sys.executable, "-m", "pytest", f"{__file__}::test_a_child_inherits_no_flags"]
    shell.output(command, env={"PYTEST_ADDOPTS": "-k inherits"})
