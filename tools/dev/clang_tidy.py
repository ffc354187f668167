"""Runs clang-tidy on the files of a meson build."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from .outcomes import Outcome, in_parallel, succeeds
from .paths import ROOT

PACKAGES = ("clang-tidy",)


def compiled_by(build: Path) -> set[Path]:
    """The files that a configured build compiles, relative to the root."""
    entries = json.loads((build / "compile_commands.json").read_text())
    return {Path(os.path.relpath(build / entry["file"], ROOT)) for entry in entries}


def examine(build: Path, files: Iterable[Path], flags: Sequence[str] = ()) -> list[Outcome]:
    """An outcome for each file. `flags` are added to those that the build compiles it with."""
    extra = [f"--extra-arg={flag}" for flag in ("-Wno-unknown-warning-option", *flags)]

    def examine_one(file: Path) -> list[Outcome]:
        return [
            succeeds(f"clang-tidy {file}", ["clang-tidy", "--quiet", "-p", build, *extra, file])
        ]

    return in_parallel(examine_one, sorted(files))
