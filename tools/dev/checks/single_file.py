"""Every test on the generated logitkit.c, as `cc -O2` builds it, and so without SLEEF."""

from .. import cmocka
from ..outcomes import Outcome

PACKAGES = cmocka.PACKAGES

# The file has -O2 of its own. Without -O3, the tests' code takes half as long to build.
_OPTIONS = {"single_file": "true", "sleef": "disabled", "examples": "false", "optimization": "1"}


def check() -> list[Outcome]:
    return cmocka.run(cmocka.build("single-file", _OPTIONS), env={"LOGITKIT_TEST_SCALE": "0.05"})
