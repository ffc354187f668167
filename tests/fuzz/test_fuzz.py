"""Thirty minutes of fuzzing, shared by the targets one after another."""

import pytest

from tests.fuzz import run as fuzz


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_no_input_fails(target):
    assert fuzz.main(["--target", target, "--minutes", str(30 / len(fuzz.TARGETS))]) == 0
