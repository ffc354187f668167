"""clang-tidy, on every C file that a build compiles."""

import pytest

from tests.builds import qemu
from tests.lint import tidy
from tests.support import host
from tools.dev import meson

_EVERYTHING = meson.NATIVE.but("tidy", bench="true", werror="false")


def test_this_machines_files():
    tidy.examine(_EVERYTHING, tidy.compiled_by(_EVERYTHING))


@pytest.mark.skipif(host.ARM64, reason="no build here compiles the x86 backends")
def test_the_other_architectures_files():
    neon = qemu.ARM64.build()
    seen = {file for file in tidy.compiled_by(_EVERYTHING) if "/neon/" not in file}  # empty there
    tidy.examine(neon, tidy.compiled_by(neon) - seen, f"--target={qemu.ARM64.triplet}")
