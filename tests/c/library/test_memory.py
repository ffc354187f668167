"""A soak of ten million steps; the bounds on heap and stack, with their figures."""

import re

import pytest

from tests.support import programs
from tools.dev import meson


@pytest.fixture(scope="module")
def figures():
    found = {}
    yield found
    print("", *found, sep="\n")


def _figures(printed):
    return dict.fromkeys(re.findall(r"(?m)^figure: (.*)", printed))


@programs.each("library/footprint")
def test_the_heap(c_test, figures):
    figures |= _figures(c_test(meson.NATIVE, scale=100))


@programs.each("library/hosts")
def test_the_stack(c_test, figures):
    figures |= _figures(c_test(meson.NATIVE, scale=5))
