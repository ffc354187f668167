"""The tests on the NEON backend, under QEMU."""

import pytest

from tests.builds import qemu
from tests.support import host, programs

if host.ARM64:
    pytest.skip("this CPU runs NEON itself, in the part `native`", allow_module_level=True)


@programs.each(core_only=True)
def test_c(c_test):
    c_test(qemu.ARM64.build(), scale=0.02, LOGITKIT_TEST_BACKEND="neon")
