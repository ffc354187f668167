"""Every test, on each backend that this CPU runs."""

from tools.dev import meson


def test_every_program(meson_test):
    meson_test(meson.NATIVE, scale=0.25)
