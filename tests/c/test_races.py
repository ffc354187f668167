"""Threads under ThreadSanitizer: first use, independent samplers, backend selection."""

from tools.dev import meson

PACKAGES = meson.SANITIZER_PACKAGES


def test_threads(meson_test):
    build = meson.SANITIZED.but("races", b_sanitize="thread", batch="disabled")
    meson_test(build, "library/threads", scale=0.5, TSAN_OPTIONS="halt_on_error=1")
