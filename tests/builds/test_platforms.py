"""The whole suite under Wine; the single file for macOS, musl and Windows on Arm, by zig."""

import pytest

from tests.suites import host, wine
from tools.dev import shell, single_file, venvs
from tools.dev.paths import ROOT

PACKAGES = wine.PACKAGES

_STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Wvla", "-Werror")
_MUSL = "aarch64-linux-musl" if host.ARM64 else "x86_64-linux-musl"
_DIGEST = ("c/library/digest.c", "support/oracle/*.c", "support/[!h]*.c")


@pytest.mark.parametrize("target", [_MUSL, "aarch64-macos", "x86_64-macos", "aarch64-windows-gnu"])
def test_zig_links_the_digest_and_musl_runs_it(target, tmp_path):
    cc = [venvs.ensure("zig-venv", "ziglang==0.17.0"), "-m", "ziglang", "cc", "-target", target]
    library, program = tmp_path / "logitkit.o", tmp_path / "digest"
    single_file.write(tmp_path)
    shell.output([*cc, "-O2", *_STRICT, "-c", tmp_path / "logitkit.c", "-o", library])
    tests = [file for pattern in _DIGEST for file in (ROOT / "tests").glob(pattern)]
    flags = ["-O1", "-ffp-contract=off", "-Iinclude", "-Isrc", "-Itests", "-Itests/builds/cross"]
    shell.output([*cc, *flags, *tests, library, "-o", program])
    if target == _MUSL:
        shell.output([program])


def test_under_wine(meson_test):
    wine.run(meson_test, optimization="3")
