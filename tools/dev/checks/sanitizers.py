"""Every test under AddressSanitizer and UndefinedBehaviorSanitizer, built by clang."""

from .. import cmocka
from ..outcomes import Outcome

PACKAGES = (*cmocka.PACKAGES, "clang", "libclang-rt-dev", "libomp-dev")

OPTIONS = {
    "b_sanitize": "address,undefined",
    "b_lundef": "false",  # clang leaves its runtime out of shared libraries
    "optimization": "1",
    "c_args": "-fno-sanitize-recover=all -gline-tables-only",
}


def check() -> list[Outcome]:
    programs = cmocka.build("sanitizers", OPTIONS, env={"CC": "clang"})
    return cmocka.run(
        programs, env={"UBSAN_OPTIONS": "print_stacktrace=1", "LOGITKIT_TEST_SCALE": "0.25"}
    )
