"""Threads under ThreadSanitizer: first use, independent samplers, backend selection."""

from tests.support import programs, sanitized


@programs.each("library/threads")
def test_c(c_test):
    build = sanitized.BUILD.but("races", b_sanitize="thread", batch="disabled")
    c_test(build, scale=0.5, TSAN_OPTIONS="halt_on_error=1")
