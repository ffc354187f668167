"""Threads under ThreadSanitizer: first use, independent samplers, backend selection."""

from .. import cmocka
from ..outcomes import Outcome

PACKAGES = (*cmocka.PACKAGES, "clang", "libclang-rt-dev")

_OPTIONS = {
    "b_sanitize": "thread",
    "b_lundef": "false",
    "optimization": "1",
    "c_args": "-gline-tables-only",
    "batch": "disabled",
}


def check() -> list[Outcome]:
    programs = cmocka.build("races", _OPTIONS, only=["faults/threads"], env={"CC": "clang"})
    return cmocka.run(
        programs, env={"TSAN_OPTIONS": "halt_on_error=1", "LOGITKIT_TEST_SCALE": "0.5"}
    )
