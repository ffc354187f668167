"""Thirty minutes of fuzzing, shared by the targets one after another."""

from collections.abc import Iterator

from .. import fuzz
from ..outcomes import Outcome, expect

_MINUTES = 30


def check() -> Iterator[Outcome]:
    for target in fuzz.TARGETS:
        status = fuzz.main(["--target", target, "--minutes", str(_MINUTES / len(fuzz.TARGETS))])
        yield expect(target, status == 0, "its report is above")
