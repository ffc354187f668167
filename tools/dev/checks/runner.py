"""The counting itself: a failure, a crash or a program that ran no test never passes."""

from collections.abc import Iterator

from .. import cmocka, meson
from ..outcomes import Outcome, expect, summary

PACKAGES = cmocka.PACKAGES

_PROGRAM = "tests/runner/misbehave"
_COUNTS = {
    "behave": "2 passed, 0 failed",
    "fail": "1 passed, 1 failed",
    "skip": "1 passed, 0 failed, 1 skipped",
    "abort": "1 passed, 1 failed",
    "exit": "1 passed, 1 failed",
    "no-test": "0 passed, 1 failed",
    "bad-status": "2 passed, 1 failed",
}


def check() -> Iterator[Outcome]:
    folder = meson.build("native", cmocka.OPTIONS, targets=[_PROGRAM])
    for way, wanted in _COUNTS.items():
        command = [str(folder / _PROGRAM), way]
        program = cmocka.Program(way, command, {"LOGITKIT_TEST_NAME": ""}, folder, plain=False)
        counted = summary(cmocka.run([program]))
        yield expect(f"{way} counts as {wanted}", counted == wanted, counted)
