"""Every test on the generated logitkit.c, as `cc -O2` builds it, and so without SLEEF."""

from tools.dev import meson


def test_every_program(meson_test):
    # The file has -O2 of its own. Without -O3, the tests' code takes half as long to build.
    options = {"single_file": "true", "sleef": "disabled", "examples": "false", "optimization": "1"}
    meson_test(meson.NATIVE.but("single-file", **options), scale=0.02)
