"""clang-tidy, on every C file that a build compiles."""

import pytest

from tests.suites import cross, host, tidy
from tools.dev import bench, meson

PACKAGES = (
    *(*meson.TEST_PACKAGES, *bench.PACKAGES, "clang-tidy"),
    "libomp-dev",  # clang cannot read gcc's omp.h
    *(() if host.ARM64 else cross.ARM64.packages),
)

_EVERYTHING = meson.NATIVE.but("tidy", bench="true", werror="false")


def test_this_machines_files(record):
    tidy.examine(record, _EVERYTHING, tidy.compiled_by(_EVERYTHING))


@pytest.mark.skipif(host.ARM64, reason="no build here compiles the x86 backends")
def test_the_other_architectures_files(record):
    neon = meson.NATIVE.but("neon", *cross.ARM64.cross_files())
    seen = {file for file in tidy.compiled_by(_EVERYTHING) if "/neon/" not in file}  # empty there
    tidy.examine(record, neon, tidy.compiled_by(neon) - seen, f"--target={cross.ARM64.triplet}")
