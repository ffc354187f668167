"""The digests and dispatch under Wine, static and as a DLL; and the paths for MSVC compile."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from .. import cmocka, host, meson, shell, single_file
from ..outcomes import Outcome, skipped, succeeds
from ..paths import CACHE, ROOT
from . import dispatch

PACKAGES = ("clang", *(("gcc-mingw-w64-x86-64-win32", "wine", "wine64") if host.X86_64 else ()))

_CROSS_FILE = ROOT / "tests" / "cross" / "windows.ini"
_IN_PREFIX = ("env", f"WINEPREFIX={CACHE / 'wine'}", "WINEDEBUG=-all")

# Without __clang__ the source takes MSVC's paths, which allow every intrinsic anywhere.
_AS_MSVC = "-U__clang__ -Wno-unknown-pragmas -Wno-ignored-pragmas -Wno-language-extension-token"
_AS_MSVC += " -Wno-unused-function"
_MSVC_MODES = {
    "clang-cl, x86-64": "--target=x86_64-windows-msvc",
    "MSVC, x86-64": f"--target=x86_64-windows-msvc {_AS_MSVC} -march=skylake-avx512",
    "MSVC, Arm": f"--target=aarch64-windows-msvc {_AS_MSVC} -D__prefetch=__builtin_prefetch",
}


def check() -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory() as scratch:
        single_file.write(Path(scratch))
        clang = ["clang", "-ffreestanding", "-isystem", "tests/cross/msvc", "-DLK_BUILD_DLL"]
        clang += ["-std=c11", "-Wall", "-Wpedantic", "-Wvla", "-Werror", "-fsyntax-only"]
        for mode, flags in _MSVC_MODES.items():
            command = [*clang, *flags.split(), f"{scratch}/logitkit.c"]
            yield succeeds(f"clang's MSVC mode takes the paths of {mode}", command)
    yield from run(["api/digest", "api/digest_static", "methods/digest"], optimization="1")


def run(only: Sequence[str], optimization: str) -> Iterator[Outcome]:
    if not host.X86_64:
        yield skipped("Windows", "Wine runs x86-64 programs only on x86-64")
        return
    name = f"windows-O{optimization}"
    options = {**cmocka.OPTIONS, "sleef": "disabled", "examples": "false"}
    options["optimization"] = optimization
    programs = cmocka.build(name, options, only=only, cross_file=_CROSS_FILE)
    probe = f"{dispatch.PROBE}.exe"
    folder = meson.build(name, options, targets=[probe], cross_file=_CROSS_FILE)

    wine = [*_IN_PREFIX, f"WINEPATH={folder / 'src'}", "wine"]
    with shell.locked(CACHE / "wine"):
        (CACHE / "wine").mkdir(exist_ok=True)
        # One server for all: a program that starts while the last one's server is ending fails.
        shell.attempt([*_IN_PREFIX, "sh", "-c", "(wineserver -p60; wineboot) >/dev/null 2>&1"])
        try:
            yield from dispatch.choices_on_this_cpu([*wine, folder / probe])
            yield from cmocka.run(programs, env={"LOGITKIT_TEST_SCALE": "0.1"}, emulator=wine)
        finally:
            shell.attempt([*_IN_PREFIX, "wineserver", "--kill"])
