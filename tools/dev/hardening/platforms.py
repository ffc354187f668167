"""The whole suite under Wine; the single file for macOS, musl and Windows on Arm, by zig."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import host, shell, single_file, venvs
from ..checks import windows
from ..outcomes import Outcome, succeeds
from ..paths import ROOT

PACKAGES = windows.PACKAGES

_STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Wvla", "-Werror")
_MUSL = "aarch64-linux-musl" if host.ARM64 else "x86_64-linux-musl"
_LINKED = (_MUSL, "aarch64-macos", "x86_64-macos", "aarch64-windows-gnu")
_DIGEST = ("api/digest.c", "api/example.c", "api/outputs.c", "oracle/*.c", "support/*.c")


def check() -> Iterator[Outcome]:
    python = venvs.ensure("zig-venv", "ziglang==0.17.0")
    tests = [file for pattern in _DIGEST for file in (ROOT / "tests").glob(pattern)]
    for_tests: shell.Command = [
        "-ffp-contract=off",
        "-Iinclude",
        "-Isrc",
        "-Itests",
        "-Itests/cross",
        *tests,
    ]
    with tempfile.TemporaryDirectory() as scratch:
        single_file.write(Path(scratch))
        build = ["-O2", *_STRICT, "-c", f"{scratch}/logitkit.c", "-o", f"{scratch}/logitkit.o"]
        for target in _LINKED:
            cc: shell.Command = [python, "-m", "ziglang", "cc", "-target", target]
            yield succeeds(f"{target} compiles", [*cc, *build])
            link = [f"{scratch}/logitkit.o", "-o", f"{scratch}/{target}"]
            yield succeeds(f"{target} links", [*cc, "-O1", *for_tests, *link])
        yield succeeds(f"{_MUSL} gives the digest", [f"{scratch}/{_MUSL}"])
    yield from windows.run((), optimization="3")
