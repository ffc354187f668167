"""A build without SLEEF: its kernels say so, and the rest is as it was."""

from .. import cmocka
from ..outcomes import Outcome

PACKAGES = cmocka.PACKAGES


def check() -> list[Outcome]:
    only = ["api/stages", "kernels/accuracy", "methods/contrast"]
    return cmocka.run(cmocka.build("no-sleef", {"sleef": "disabled"}, only=only))
