"""Flags, compilers and libraries that would give other bits: each stops the build, and says why."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import cmocka, host, shell
from ..outcomes import Outcome, expect, in_parallel

PACKAGES = (*cmocka.PACKAGES, "clang")

_FMA = () if host.ARM64 else ("-mfma",)

_REFUSED = {
    "gcc -fsingle-precision-constant": "single-precision",
    "gcc -funsafe-math-optimizations": "fast-math",
    "gcc -U__GNUC__ -D__GNUC__=9": "gcc 10",
    "gcc -U__GNUC__": "LK_SCALAR_ONLY",
    "clang -ffast-math": "fast-math",
    "clang -ffast-math -fno-finite-math-only": "fast-math",
    "clang -ffp-contract=fast": "fp-contract",
    "clang -fno-honor-nans": "fast-math",
    "clang -fno-honor-infinities": "fast-math",
}
_OUT_OF_BOUNDS = (("hwloc", "2.4.1", "batch", ">=2.5"), ("sleef", "4.0.0", "sleef", "<4"))


def check() -> Iterator[Outcome]:
    yield from in_parallel(_refused, _REFUSED)
    for library in _OUT_OF_BOUNDS:
        yield _version_refused(*library)


def _refused(compiler: str) -> list[Outcome]:
    flags = ["-O2", *_FMA, "-Iinclude", "-Isrc", "-c", "-o", os.devnull]
    done = shell.attempt([*compiler.split(), *flags, "src/base/doubles.c"], merge=True)
    said = any(
        "logitkit" in line and _REFUSED[compiler] in line for line in done.stdout.split("\n")
    )
    return [expect(f"{compiler} is refused", done.returncode != 0 and said, done.stdout)]


def _version_refused(library: str, version: str, option: str, bound: str) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        description = f"Name: {library}\nDescription: a stand-in\nVersion: {version}\n"
        Path(scratch, f"{library}.pc").write_text(description)
        setup = ["meson", "setup", f"{scratch}/build", f"-D{option}=enabled"]
        done = shell.attempt(setup, env={"PKG_CONFIG_PATH": scratch}, merge=True)
    refused = done.returncode != 0 and bound in done.stdout
    return expect(f"{library} {version} is refused, with the bound", refused, done.stdout)
