"""The same bits from other compilers, optimisation levels and architectures."""

import pytest

from tests.suites import cross, host, strict
from tools.dev import meson, shell

_FOREIGN = (cross.ARM32, cross.S390X, *(() if host.ARM64 else (cross.ARM64,)))

PACKAGES = (*meson.TEST_PACKAGES, "clang", "lld", "llvm")
PACKAGES += tuple(package for target in _FOREIGN for package in target.packages)

_DIGESTS = (
    "tests/c/library/digests"  # prints the core's, SLEEF's and a name for each backend and mode
)
_TESTS = ("library/digest", "library/flags", "library/hosts")
_COMPILERS = {"gcc": {"CC": "gcc"}, "clang": {"CC": "clang", "CC_LD": "lld", "AR": "llvm-ar"}}
_LEVELS = {"O3": {"optimization": "3"}, "O0": {"optimization": "0"}, "lto": {"b_lto": "true"}}


def has_the_native_digests(build, emulator=(), columns=2):
    wanted = shell.output([meson.NATIVE.make(_DIGESTS)]).split()[:columns]
    lines = shell.output([*emulator, build.make(_DIGESTS)]).splitlines()
    assert lines and not [line for line in lines if line.split()[:columns] != wanted]


@pytest.mark.parametrize("level", _LEVELS)
@pytest.mark.parametrize("cc", _COMPILERS)
def test_a_compiler(cc, level, meson_test):
    options = {**_LEVELS[level], "batch": "disabled"}
    build = meson.NATIVE.but(f"harden-{cc}-{level}", env=_COMPILERS[cc], **options)
    meson_test(build, *_TESTS, scale=0.1)
    has_the_native_digests(build)


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2", "-O3", "-Os"])
@pytest.mark.parametrize("cc", _COMPILERS)
def test_the_single_file_and_the_readmes_example_give_no_warning(cc, level, tmp_path):
    strict.compile_single_file(tmp_path, cc, level)


@pytest.mark.parametrize("target", _FOREIGN, ids=lambda target: target.name)
def test_an_architecture(target, meson_test):
    has_sleef = "libsleef" in target.libraries
    options = {"batch": "disabled", "sleef": "enabled" if has_sleef else "disabled"}
    build = meson.NATIVE.but(f"harden-{target.name}", *target.cross_files(), **options)
    # Byte order and the width of size_t matter well beyond the digests.
    more = "library/arguments", "step/seeded", "library/allocation", "kernels/table"
    meson_test(build, *_TESTS, *more, scale=0.1)
    has_the_native_digests(build, target.emulator, columns=1 + has_sleef)
