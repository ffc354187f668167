"""Random steps from real hidden states, against the whole row, at the default risk and at 0."""

import re
from collections.abc import Iterator
from pathlib import Path

from .. import cmocka, heads, meson, shell
from ..outcomes import Outcome

PACKAGES = cmocka.PACKAGES

_PROGRAM = "tests/head/real"

# Over a head's number of weights, this is the steps for each of its 132 states. The four heads then
# take about equal times, and have over 100,000 steps at each risk.
_STEPS_BY_WEIGHTS = 10**10


def check() -> Iterator[Outcome]:
    program = meson.build("native", cmocka.OPTIONS, targets=[_PROGRAM]) / _PROGRAM
    for folder in heads.fetch():
        vocab, width = _shape(folder / "weights.npy")
        steps = _STEPS_BY_WEIGHTS // (vocab * width)
        done = shell.attempt([program, folder, *map(str, (vocab, width, steps))], merge=True)
        counts = re.findall(r"^risk .*$", done.stdout, re.MULTILINE)
        name = f"steps from {folder.name}'s states give the whole row's token"
        if done.returncode == 0 and counts:
            yield Outcome(name, "passed", "\n".join(counts))
        else:
            yield Outcome(name, "failed", done.stdout)


def _shape(path: Path) -> tuple[int, int]:
    with path.open("rb") as file:
        shape = re.search(rb"'shape': \((\d+), (\d+)\)", file.readline())
    if shape is None:
        raise shell.DevError(f"{path} is not a matrix: delete its folder")
    return int(shape[1]), int(shape[2])
