"""The whole suite under Wine; the single file for macOS, musl and Windows on Arm, by zig."""

import pytest

from tests.builds import wine
from tests.support import host, programs
from tools.dev import shell, single_file, venvs
from tools.dev.paths import ROOT

_STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Wvla", "-Werror")
_MUSL = "aarch64-linux-musl" if host.ARM64 else "x86_64-linux-musl"
# heap.c needs a Linux linker's --wrap.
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


@pytest.fixture(scope="module")
def build():
    yield from wine.serve(optimization="3")


def test_the_choice_of_backend(build):
    wine.check_choices(build)


@programs.each()
def test_c(c_test, build):
    c_test(build, scale=0.1)


@programs.each("library/digest_static")
def test_c_that_only_windows_has(c_test, build):
    c_test(build)
