"""Random steps from real hidden states, against the whole row, at the default risk and at 0."""

import re

import numpy as np

from tools.dev import heads, meson, shell

# Over a head's number of weights, this is its steps. The four heads then take about equal times,
# and have over 100,000 steps at each risk.
_STEPS_BY_WEIGHTS = 13 * 10**11


def test_steps_give_the_whole_rows_token(subtests):
    program = meson.NATIVE.make("tests/c/head/real")
    for folder in heads.fetch():
        with subtests.test(folder.name):
            vocab, width = np.load(folder / "weights.npy", mmap_mode="r").shape
            steps = _STEPS_BY_WEIGHTS // (vocab * width)
            printed = shell.output([program, folder, *map(str, (vocab, width, steps))])
            counts = re.findall(r"^risk .*$", printed, re.MULTILINE)
            print(folder.name, *counts, sep="\n    ")
            assert counts
