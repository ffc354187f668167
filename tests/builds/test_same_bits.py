"""The same bits from other compilers, optimisation levels and architectures."""

import pytest

from tests.builds import qemu
from tests.docs import snippets
from tests.support import host, programs
from tools.dev import meson, shell, single_file

_FOREIGN = (qemu.ARM32, qemu.S390X, *(() if host.ARM64 else (qemu.ARM64,)))


# It prints the core's digest, SLEEF's and a name, for each backend and mode.
_DIGESTS = "tests/c/library/digests"
_TESTS = ("library/digest", "library/flags", "library/hosts")
_COMPILERS = {"gcc": {"CC": "gcc"}, "clang": {"CC": "clang", "CC_LD": "lld", "AR": "llvm-ar"}}
_LEVELS = {"O3": {"optimization": "3"}, "O0": {"optimization": "0"}, "lto": {"b_lto": "true"}}


def has_the_native_digests(build, emulator=(), columns=2):
    wanted = shell.output([meson.NATIVE.make(_DIGESTS)]).split()[:columns]
    lines = shell.output([*emulator, build.make(_DIGESTS)]).splitlines()
    assert lines and not [line for line in lines if line.split()[:columns] != wanted]


@pytest.fixture(params=[(cc, level) for cc in _COMPILERS for level in _LEVELS], ids="-".join)
def build(request):
    cc, level = request.param
    if (cc, level) == ("gcc", "O3"):
        return meson.NATIVE
    options = {**_LEVELS[level], "batch": "disabled"}
    return meson.NATIVE.but(f"harden-{cc}-{level}", env=_COMPILERS[cc], **options)


@programs.each(*_TESTS)
def test_a_compiler(build, c_test):
    c_test(build, scale=0.1)


def test_a_compilers_digests(build):
    has_the_native_digests(build)


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2", "-O3", "-Os"])
@pytest.mark.parametrize("cc", _COMPILERS)
def test_the_single_file_and_the_readmes_example_give_no_warning(cc, level, tmp_path):
    """As an engine with warnings as errors builds them. Many show only when optimising."""
    single_file.write(tmp_path / "logitkit")
    (tmp_path / "first.c").write_text(snippets.find("c", pages=["README.md"])[0].code)
    flags = [level, "-Wall", "-Wextra", "-Werror", f"-I{tmp_path}", "-o", tmp_path / "first"]
    shell.output([cc, *flags, tmp_path / "first.c", tmp_path / "logitkit/logitkit.c", "-lm"])
    assert shell.output([tmp_path / "first"])


by_architecture = pytest.mark.parametrize("target", _FOREIGN, ids=lambda target: target.name)


# Byte order and the width of size_t matter well beyond the digests.
@programs.each(*_TESTS, "library/arguments", "step/seeded", "library/allocation", "kernels/table")
@by_architecture
def test_an_architecture(target, c_test):
    c_test(target.build(), scale=0.1)


@by_architecture
def test_an_architectures_digests(target):
    columns = 1 + ("libsleef" in target.libraries)
    has_the_native_digests(target.build(), target.emulator, columns)
