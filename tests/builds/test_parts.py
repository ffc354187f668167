"""Builds that leave out parts and backends: the single file, meson and CMake."""

import json
import re

import pytest

from tests.builds import engine
from tests.support import host, programs
from tools.dev import meson, shell, single_file
from tools.dev.paths import ROOT

# A function that comes with each part.
_PARTS = {
    "head": "lk_head_destroy",
    "methods": "lk_beams_create",
    "kernels": "lk_softmax",
    "request": "lk_engine_name",
    "save": "lk_sampler_restore",
    "shard": "lk_group_create",
    "trace": "lk_sample_trace",
    "watermark": "lk_detect_watermark",
}
_STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")
_KEPT = "neon" if host.ARM64 else "avx2" if "avx2" in host.BACKENDS else "scalar"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = engine.copy_to(tmp_path_factory.mktemp("parts"), "vendored")
    single_file.write(folder)
    return folder


def _linked(folder, *inputs):
    """The symbols of a shared library that lacks nothing."""
    flags = ["-shared", "-fPIC", "-Wl,--no-undefined", *_STRICT]
    shell.output(["cc", *flags, *inputs, "-lm", "-o", "parts.so"], cwd=folder)
    return set(re.findall(r"(?m) (\w+)$", shell.output(["nm", folder / "parts.so"])))


def _backends(symbols):
    return {it for it in ("portable", "avx2", "avx512", "neon") if f"lk_{it}_kernels" in symbols}


def test_a_sampler_alone_is_under_150_kb_and_draws_the_same_tokens(folder):
    flags = ["-O2", "-DLK_MINIMAL", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
    steps = (
        ["gcc", *flags, *_STRICT, "-fPIC", "-c", "logitkit.c"],
        ["gcc", *flags, "engine.c", "logitkit.o", "-lm", "-o", "engine"],
    )
    engine.works(folder, *steps, programs={"engine": f"token 2 on {_KEPT}\n"})
    assert int(shell.output(["size", folder / "engine"]).splitlines()[1].split()[0]) < 150_000
    symbols = _linked(folder, "logitkit.o")
    assert len(_backends(symbols)) == 1 and not symbols & set(_PARTS.values())
    test, preloaded = programs.CTest("library/digest"), f"env LD_PRELOAD={folder}/parts.so"
    programs.judge(test, programs.run(meson.NATIVE, [test], wrapper=preloaded))


@pytest.mark.parametrize("part", _PARTS)
@pytest.mark.parametrize("simd", [False, pytest.param(True, marks=programs.only_when_long)])
def test_a_part_brings_all_that_it_needs_and_no_other(folder, part, simd):
    flags = ["-DLK_MINIMAL", f"-DLK_WITH_{part.upper()}", *([] if simd else ["-DLK_SCALAR_ONLY"])]
    symbols = _linked(folder, *flags, "logitkit.c")
    expected = {part, "kernels"} if part == "methods" else {part}
    assert {name for name, function in _PARTS.items() if function in symbols} == expected


def _compiled(build):
    entries = json.loads((build / "compile_commands.json").read_text())
    macros = {it for entry in entries for it in re.findall(r"-D(LK_\w+)", entry["command"])}
    return {(build / entry["file"]).resolve() for entry in entries}, macros


@pytest.fixture(scope="module")
def by_meson(folder):
    options = ["-Dparts=save,avx512", "-Dbuildtype=plain", "-Dsleef=disabled"]
    shell.output(["meson", "setup", folder / "meson", *options])
    return folder / "meson"


def test_meson_and_cmake_take_the_parts_that_are_named(by_meson, tmp_path):
    options = ["-DLOGITKIT_PARTS=save,avx512", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    shell.output(["cmake", "-GNinja", "-B", tmp_path, ROOT, *options])
    files, macros = _compiled(by_meson)
    assert _compiled(tmp_path) == (files, macros)
    assert macros == {"LK_MINIMAL", "LK_WITH_SAVE", "LK_WITH_AVX512"}
    assert ROOT / "src/base/seal.c" in files
    assert not {file.parent.name for file in files} & set(_PARTS)


@programs.only_when_long
def test_those_parts_build(by_meson):
    shell.output(["ninja", "-C", by_meson, f"-j{shell.CORES}"])
    whole = ["-Wl,--whole-archive", "src/liblogitkit.a", "-Wl,--no-whole-archive"]
    symbols = _linked(by_meson, *whole)
    assert symbols & set(_PARTS.values()) == {_PARTS["save"]}
    assert _backends(symbols) == {"avx512" if host.X86_64 else "neon"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("meson setup {} -Dparts=heads", 'there is no part "heads"'),
        ("meson setup {} -Dparts=head -Dbatch=enabled", "needs -Dparts=all"),
        ("cmake -GNinja -B {} . -DLOGITKIT_PARTS=heads", 'there is no part "heads"'),
    ],
)
def test_a_wrong_choice_is_explained(command, message, tmp_path):
    done = shell.attempt([word.format(tmp_path) for word in command.split()])
    assert done.returncode and message in done.stdout + done.stderr
