"""Each stated limit, and one past it, under a cap on memory."""

from .. import cmocka, meson
from ..outcomes import Outcome

PACKAGES = cmocka.PACKAGES

_PROGRAM = "tests/faults/limits"


def check() -> list[Outcome]:
    folder = meson.build("native", cmocka.OPTIONS, targets=[_PROGRAM])
    return cmocka.run([cmocka.Program("limits", [str(folder / _PROGRAM)], {}, folder, False)])
