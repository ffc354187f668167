"""The digests (static and as a DLL), dispatch and the cache under Wine; MSVC's paths compile."""

import pytest

from tests.suites import wine
from tools.dev import shell, single_file

PACKAGES = ("clang", *wine.PACKAGES)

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


def test_under_wine(meson_test):
    digests = "library/digest", "library/digest_static", "methods/digest"
    wine.run(meson_test, *digests, "cache/setup", optimization="1")
