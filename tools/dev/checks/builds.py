"""Builds with other flags and libraries than ours: each gives the same bits, or says why not."""

import json
import os
import shlex
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .. import cmocka, host, meson, shell
from ..outcomes import Outcome, expect, in_parallel

PACKAGES = (*cmocka.PACKAGES, "clang")

_FMA = () if host.ARM64 else ("-mfma",)
_KEPT_FLAGS = ("-D", "-I", "-m")
_DIGESTS = ("api/digest",)  # it links the shared library, which LD_PRELOAD then replaces

# Each compiler fuses a multiply and an add by default, wherever the CPU has the instruction.
_BY_HAND = ("gcc -O2 -march=native", "clang -O2 -march=native")

_REFUSED = {
    "gcc -fsingle-precision-constant": "single-precision",
    "gcc -funsafe-math-optimizations": "fast-math",
    "gcc -U__GNUC__ -D__GNUC__=9": "gcc 10",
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
    programs = cmocka.build("native", only=_DIGESTS)
    sources = _library_sources(meson.configure("native", cmocka.OPTIONS))
    yield from in_parallel(partial(_same_bits, programs, sources), _BY_HAND)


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


def _library_sources(build: Path) -> dict[Path, list[str]]:
    """The core's files, each with no flag but its definitions, folders and instruction sets."""
    entries = json.loads((build / "compile_commands.json").read_text())
    return {
        build / entry["file"]: [
            f"-I{build / flag[2:]}" if flag.startswith("-I") else flag
            for flag in shlex.split(entry["command"])
            if flag.startswith(_KEPT_FLAGS)
        ]
        for entry in entries
        if entry["output"].startswith("src/libcore.")
    }


def _same_bits(
    programs: list[cmocka.Program], sources: dict[Path, list[str]], compiler: str
) -> list[Outcome]:
    with tempfile.TemporaryDirectory() as scratch:
        objects = [Path(scratch, f"{number}.o") for number in range(len(sources))]
        for made, (source, flags) in zip(objects, sources.items(), strict=True):
            shell.output([*compiler.split(), *flags, "-fPIC", "-c", source, "-o", made])
        library = Path(scratch, "by_hand.so")
        shell.output(["cc", "-shared", *objects, "-o", library, "-lsleef", "-lm"])
        outcomes = cmocka.run(programs, env={"LD_PRELOAD": str(library)})
    return [Outcome(f"{compiler}: {one.name}", one.status, one.detail) for one in outcomes]
