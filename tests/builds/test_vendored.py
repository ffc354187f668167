"""Engines that build the library themselves, with a Makefile or CMake and flags of their own."""

import json
from pathlib import Path

import pytest

from tests.builds import engine
from tests.support import host, programs
from tools.dev import meson, shell, single_file

_STRICT = "-Wall -Wextra -Wpedantic -Wshadow -Werror -fPIC"
_ON_THE_BEST_BACKEND = {"engine": f"token 2 on {host.BACKENDS[-1]}\n"}


@pytest.fixture
def folder(tmp_path):
    return engine.copy_to(tmp_path, "vendored")


def shared(built):
    whole = ["-Wl,--whole-archive", built, "-Wl,--no-whole-archive"]
    shell.output(["cc", "-shared", "-Wl,--no-undefined", *whole, "-lm", "-o", f"{built}.so"])
    return f"{built}.so"


def has_the_digest(library):
    test, preloaded = programs.CTest("library/digest"), f"env LD_PRELOAD={library}"
    programs.judge(test, programs.run(meson.NATIVE, [test], wrapper=preloaded))


def test_a_makefile(folder):
    """With this CPU's FMA, clang would fuse a multiply and an add. `single-file` covers gcc."""
    single_file.write(folder)
    make = ["make", "CC=clang", f"CFLAGS=-O2 -march=native {_STRICT}"]
    engine.works(folder, make, programs=_ON_THE_BEST_BACKEND)
    has_the_digest(shared(folder / "logitkit.o"))


def test_fetch_content(folder):
    url = engine.repository(folder.parent / "logitkit").as_uri()
    flags = f"-DCMAKE_C_FLAGS=-ffast-math -march=native {_STRICT}"
    setup = ["cmake", "-GNinja", f"-DURL={url}", flags, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "."]
    engine.works(folder, setup, ["ninja"], programs=_ON_THE_BEST_BACKEND)
    entries = json.loads((folder / "compile_commands.json").read_text())
    assert [Path(it["file"]).name for it in entries if " -O3 " not in it["command"]] == ["engine.c"]
    library = shared(folder / "_deps/logitkit-build/liblogitkit.a")
    has_the_digest(library)


def test_symbols_take_a_prefix_and_hide(folder):
    single_file.write(folder)
    make = ["make", f"CFLAGS=-DLK_PREFIX=my_ -DLK_HIDDEN {_STRICT}"]
    engine.works(folder, make, programs=_ON_THE_BEST_BACKEND)
    names = engine.symbols(folder / "logitkit.o")
    assert "my_lk_sample" in names
    assert not [name for name in names if not name.startswith("my_lk_")]
    assert not [it for it in engine.symbols(shared(folder / "logitkit.o"), "-D") if "lk_" in it]


def test_the_single_file_compiles_with_sleef(tmp_path):
    single_file.write(tmp_path)
    flags = ["-DLK_BUILD_SLEEF", "-fsyntax-only", *_STRICT.split()]
    shell.output(["cc", *flags, tmp_path / "logitkit.c"])
