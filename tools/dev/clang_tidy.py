"""Runs clang-tidy on the files of a meson build."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from .outcomes import Outcome, in_parallel, succeeds
from .paths import ROOT

PACKAGES = ("clang-tidy",)

_ALWAYS = (
    "-Wno-unknown-warning-option",  # the build's flags are gcc's
    # A fifth of the analyzer's usual budget for a function, which would take minutes in all.
    *("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=45000"),
)


def compiled_by(build: Path) -> set[Path]:
    """The files that a configured build compiles, relative to the root."""
    entries = json.loads((build / "compile_commands.json").read_text())
    return {Path(os.path.relpath(build / entry["file"], ROOT)) for entry in entries}


def examine(build: Path, files: Iterable[Path], flags: Sequence[str] = ()) -> list[Outcome]:
    """An outcome for each file. `flags` are added to those that the build compiles it with."""
    extra = [f"--extra-arg={flag}" for flag in (*_ALWAYS, *flags)]

    def examine_one(file: Path) -> list[Outcome]:
        return [
            succeeds(f"clang-tidy {file}", ["clang-tidy", "--quiet", "-p", build, *extra, file])
        ]

    return in_parallel(examine_one, sorted(files))
