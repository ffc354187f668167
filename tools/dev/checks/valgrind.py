"""Valgrind, which keeps no floating-point flags: NaN is still found, and memcheck is silent."""

from .. import cmocka
from ..outcomes import Outcome

PACKAGES = (*cmocka.PACKAGES, "valgrind")


def check() -> list[Outcome]:
    return cmocka.run(
        cmocka.build("native", only=["faults/flags"]),
        env={"LOGITKIT_TEST_SCALE": "0.15"},
        emulator=("valgrind", "--quiet", "--error-exitcode=99"),
    )
