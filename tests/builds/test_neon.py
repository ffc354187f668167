"""The tests on the NEON backend, under QEMU."""

import pytest

from tests.suites import cmocka, cross, host
from tools.dev import meson

PACKAGES = () if host.ARM64 else (*meson.TEST_PACKAGES, *cross.ARM64.packages)


@pytest.mark.skipif(host.ARM64, reason="this CPU runs NEON itself, in the part `native`")
def test_emulated(meson_test, record):
    build = meson.NATIVE.but("neon", *cross.ARM64.cross_files())
    meson_test(build, *cmocka.to_emulate(build, record), scale=0.02, LOGITKIT_TEST_BACKEND="neon")
