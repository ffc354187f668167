"""The C tests on the generated logitkit.c, as `cc -O2` builds it, and so without SLEEF."""

from tests.support import programs
from tools.dev import meson

_BUILD = meson.NATIVE.but("single-file", single_file="true", sleef="disabled")


@programs.each(core_only=True)
def test_c(c_test):
    c_test(_BUILD, scale=0.02)
