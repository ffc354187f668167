"""The tests on the AVX-512 backend, through SIMDe."""

import pytest

from tests.support import host, programs
from tools.dev import meson

if "avx512" in host.BACKENDS:
    pytest.skip("this CPU runs it, in the part `native`", allow_module_level=True)
if "avx2" not in host.BACKENDS:
    pytest.skip("emulating AVX-512 takes AVX2", allow_module_level=True)


@programs.each(core_only=True)
def test_c(c_test):
    build = meson.NATIVE.but("simde", simde="true")
    c_test(build, scale=0.05, LOGITKIT_TEST_BACKEND="avx512")
