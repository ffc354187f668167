"""Every test, on each backend that this CPU runs."""

from .. import cmocka
from ..outcomes import Outcome

PACKAGES = cmocka.PACKAGES


def check() -> list[Outcome]:
    return cmocka.run(cmocka.build("native"))
