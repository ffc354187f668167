"""Every test under AddressSanitizer and UndefinedBehaviorSanitizer, built by clang."""

from tools.dev import meson

PACKAGES = meson.SANITIZER_PACKAGES


def test_every_program(meson_test):
    meson_test(meson.SANITIZED, scale=0.05, UBSAN_OPTIONS="print_stacktrace=1")
