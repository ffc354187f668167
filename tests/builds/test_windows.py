"""The digests (static and as a DLL), dispatch and the cache under Wine; MSVC's paths compile."""

import pytest

from tests.builds import wine
from tests.support import programs
from tools.dev import shell, single_file

# Without __clang__ the source takes MSVC's paths, which allow every intrinsic anywhere.
_AS_MSVC = "-U__clang__ -Wno-unknown-pragmas -Wno-ignored-pragmas -Wno-language-extension-token"
_AS_MSVC += " -Wno-unused-function"
_MSVC_MODES = {
    "clang-cl, x86-64": "--target=x86_64-windows-msvc",
    "MSVC, x86-64": f"--target=x86_64-windows-msvc {_AS_MSVC} -march=skylake-avx512",
    "MSVC, Arm": f"--target=aarch64-windows-msvc {_AS_MSVC} -D__prefetch=__builtin_prefetch",
}


@pytest.mark.parametrize("mode", _MSVC_MODES)
def test_clangs_msvc_mode_takes_the_paths(mode, tmp_path):
    single_file.write(tmp_path)
    clang = ["clang", "-ffreestanding", "-isystem", "tests/builds/cross/msvc", "-DLK_BUILD_DLL"]
    clang += ["-std=c11", "-Wall", "-Wpedantic", "-Wvla", "-Werror", "-fsyntax-only"]
    shell.output([*clang, *_MSVC_MODES[mode].split(), tmp_path / "logitkit.c"])


@pytest.fixture(scope="module")
def build():
    yield from wine.serve(optimization="1")


def test_the_choice_of_backend(build):
    wine.check_choices(build)


@programs.each("library/digest", "library/digest_static", "methods/digest", "cache/setup")
def test_c(c_test, build):
    c_test(build, scale=0.1)
