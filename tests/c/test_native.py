"""Every C test, on each backend that this CPU runs."""

from tests.support import programs
from tools.dev import meson


@programs.each()
def test_c(c_test):
    c_test(meson.NATIVE, scale=0.25)
