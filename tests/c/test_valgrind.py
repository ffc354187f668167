"""Valgrind, which keeps no floating-point flags: NaN is still found, and memcheck is silent."""

from tools.dev import meson

PACKAGES = (*meson.TEST_PACKAGES, "valgrind")


def test_every_call(meson_test):
    meson_test(meson.NATIVE, "library/flags", scale=0.05, wrapper="valgrind -q --error-exitcode=99")
