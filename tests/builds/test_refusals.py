"""Flags, compilers and libraries that would give other bits: each stops the build, and says why."""

import os

import pytest

from tests.support import host
from tools.dev import shell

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


@pytest.mark.parametrize("compiler", _REFUSED)
def test_a_flag_is_refused(compiler):
    fma = [] if host.ARM64 else ["-mfma"]
    flags = ["-O2", *fma, "-Iinclude", "-Isrc", "-c", "-o", os.devnull]
    done = shell.attempt([*compiler.split(), *flags, "src/base/doubles.c"], merge=True)
    assert done.returncode
    assert [it for it in done.stdout.split("\n") if "logitkit" in it and _REFUSED[compiler] in it]


@pytest.mark.parametrize(
    ("library", "version", "option", "bound"),
    [("hwloc", "2.4.1", "batch", ">=2.5"), ("sleef", "4.0.0", "sleef", "<4")],
)
def test_a_version_is_refused_with_the_bound(library, version, option, bound, tmp_path):
    description = f"Name: {library}\nDescription: a stand-in\nVersion: {version}\n"
    (tmp_path / f"{library}.pc").write_text(description)
    setup = ["meson", "setup", tmp_path / "build", f"-D{option}=enabled"]
    done = shell.attempt(setup, env={"PKG_CONFIG_PATH": str(tmp_path)}, merge=True)
    assert done.returncode and bound in done.stdout
