"""Engines that build the library themselves, with a Makefile or CMake and flags of their own."""

import json
import shutil
import tempfile
from pathlib import Path

from .. import cmocka, engine, meson, shell, single_file
from ..outcomes import Outcome, expect, in_parallel, succeeds
from ..paths import ROOT
from . import dispatch

PACKAGES = (*cmocka.PACKAGES, "binutils", "clang", "cmake", "git", "make")

_STRICT = "-Wall -Wextra -Wpedantic -Wshadow -Werror -fPIC"


def check() -> list[Outcome]:
    def in_new_folder(route: str) -> list[Outcome]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(shutil.copytree(ROOT / "tests/package/vendored", f"{scratch}/engine"))
            return {"make": _make, "cmake": _cmake, "symbols": _symbols}[route](folder)

    return in_parallel(in_new_folder, ["make", "cmake", "symbols"])


def _make(folder: Path) -> list[Outcome]:
    """With this CPU's FMA, clang would fuse a multiply and an add. `single-file` covers gcc."""
    single_file.write(folder)
    make = ["make", "CC=clang", f"CFLAGS=-O2 -march=native {_STRICT}"]
    return [_samples("a Makefile", folder, [make]), *_same_bits("a Makefile", folder, "logitkit.o")]


def _cmake(folder: Path) -> list[Outcome]:
    url = engine.repository(folder.parent / "logitkit").as_uri()
    flags = f"-DCMAKE_C_FLAGS=-ffast-math -march=native {_STRICT}"
    setup = ["cmake", "-GNinja", f"-DURL={url}", flags, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "."]
    works = _samples("FetchContent", folder, [setup, ["ninja"]])
    if works.status == "failed":
        return [works]
    entries = json.loads((folder / "compile_commands.json").read_text())
    plain = [Path(entry["file"]).name for entry in entries if " -O3 " not in entry["command"]]
    return [
        works,
        expect("CMake optimises the library and no more", plain == ["engine.c"], str(plain)),
        *_same_bits("FetchContent", folder, "_deps/logitkit-build/liblogitkit.a"),
    ]


def _symbols(folder: Path) -> list[Outcome]:
    single_file.write(folder)
    make = ["make", f"CFLAGS=-DLK_PREFIX=my_ -DLK_HIDDEN {_STRICT}"]
    works = _samples("LK_PREFIX and LK_HIDDEN", folder, [make])
    if works.status == "failed":
        return [works]
    names = engine.symbols(folder / "logitkit.o")
    bare = sorted(name for name in names if not name.startswith("my_lk_"))
    exported = {
        name for name in engine.symbols(_shared(folder, "logitkit.o"), "-D") if "lk_" in name
    }
    with_sleef = ["cc", "-DLK_BUILD_SLEEF", "-fsyntax-only", *_STRICT.split()]
    return [
        works,
        expect("LK_PREFIX is on every symbol", "my_lk_sample" in names and not bare, str(bare)),
        expect("LK_HIDDEN exports nothing", not exported, str(exported)),
        succeeds("the single file compiles with SLEEF", [*with_sleef, folder / "logitkit.c"]),
    ]


def _samples(name: str, folder: Path, steps: list[shell.Command]) -> Outcome:
    probe = meson.build("native", cmocka.OPTIONS, targets=[dispatch.PROBE]) / dispatch.PROBE
    printed = {"engine": f"token 2 on {shell.output([probe]).split()[0]}\n"}
    return engine.works(f"{name}: samples on the best backend", folder, steps, programs=printed)


def _shared(folder: Path, built: str) -> Path:
    whole = ["-Wl,--whole-archive", built, "-Wl,--no-whole-archive"]
    shell.output(["cc", "-shared", "-Wl,--no-undefined", *whole, "-lm", "-ous.so"], cwd=folder)
    return folder / "us.so"


def _same_bits(name: str, folder: Path, built: str) -> list[Outcome]:
    programs = cmocka.build("native", only=["api/digest"])  # LD_PRELOAD replaces its library
    outcomes = cmocka.run(programs, env={"LD_PRELOAD": str(_shared(folder, built))})
    return [Outcome(f"{name}: {one.name}", one.status, one.detail) for one in outcomes]
