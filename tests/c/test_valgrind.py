"""Valgrind, which keeps no floating-point flags: NaN is still found, and memcheck is silent."""

from tests.support import programs
from tools.dev import meson


@programs.each("library/flags")
def test_c(c_test):
    c_test(meson.NATIVE, scale=0.05, wrapper="valgrind -q --error-exitcode=99")
