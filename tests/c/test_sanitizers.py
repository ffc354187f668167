"""Every C test under AddressSanitizer and UndefinedBehaviorSanitizer."""

from tests.support import programs, sanitized


@programs.each()
def test_c(c_test):
    c_test(sanitized.BUILD, scale=0.05, UBSAN_OPTIONS="print_stacktrace=1")
