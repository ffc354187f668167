"""A soak of ten million steps; the bounds on heap and stack, with their figures."""

import re

import pytest

from tools.dev import meson


@pytest.mark.parametrize(("name", "scale"), [("library/footprint", 100), ("library/hosts", 5)])
def test_the_bounds(name, scale, meson_test):
    printed = meson_test(meson.NATIVE, name, scale=scale)
    print(*re.findall(r"^figure: (.*)", printed, re.MULTILINE), sep="\n")
