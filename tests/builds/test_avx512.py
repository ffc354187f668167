"""The tests on the AVX-512 backend, through SIMDe."""

import pytest

from tests.suites import cmocka, host
from tools.dev import meson

PACKAGES = (*meson.TEST_PACKAGES, "libsimde-dev")


@pytest.mark.skipif("avx512" in host.BACKENDS, reason="this CPU runs it, in the part `native`")
@pytest.mark.skipif("avx2" not in host.BACKENDS, reason="emulating AVX-512 takes AVX2")
def test_emulated(meson_test, record):
    build = meson.NATIVE.but("simde", simde="true", optimization="1")
    meson_test(build, *cmocka.to_emulate(build, record), scale=0.05, LOGITKIT_TEST_BACKEND="avx512")
