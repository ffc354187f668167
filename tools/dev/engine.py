"""Builds the stand-in engine of tests/package/engine/ outside the checkout, as a user would."""

import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import apt, shell
from .outcomes import Outcome, expect, succeeds
from .paths import ROOT

PACKAGES = (*apt.LIBRARY, "libhwloc-dev", "g++", "clang", "libomp-dev", "git")

# Its programs, and what each prints.
PROGRAMS = {"ten_lines": "token 2\n", "everything": "tokens 7 11, exp 1\n"}


@dataclass(frozen=True)
class Compiler:
    c: str
    cxx: str

    @property
    def env(self) -> dict[str, str]:
        return {"CC": self.c, "CXX": self.cxx}


GCC = Compiler("gcc", "g++")
CLANG = Compiler("clang", "clang++")


def copy_to(folder: Path) -> Path:
    return Path(shutil.copytree(ROOT / "tests" / "package" / "engine", folder))


def works(
    name: str,
    folder: Path,
    steps: list[shell.Command],
    *,
    env: shell.Environment | None = None,
    programs: Mapping[str, str] = PROGRAMS,
) -> Outcome:
    """Passed if the steps, run in the folder, leave programs there that print the right thing."""
    try:
        for step in steps:
            shell.output(step, env=env, cwd=folder)
        printed = {program: shell.output([folder / program], env=env) for program in programs}
    except shell.DevError as error:
        return Outcome(name, "failed", str(error))
    return expect(name, printed == programs, f"printed {printed}")


def snippets_compile(page: str, *includes: Path) -> Outcome:
    """Each block of C in a page of docs/ must compile as a file of its own."""
    blocks = re.findall(r"(?ms)^```c\n(.*?)^```", (ROOT / "docs" / page).read_text())
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"block{number}.c") for number in range(len(blocks))]
        for file, block in zip(files, blocks, strict=True):
            file.write_text(block)
        flags = ["-std=c99", "-Wall", "-Werror", *(f"-I{folder}" for folder in includes)]
        return succeeds(f"the C in docs/{page} compiles", ["cc", "-fsyntax-only", *flags, *files])


def symbols(library: Path, *flags: str) -> set[str]:
    listed = shell.output(
        ["nm", "--defined-only", "--extern-only", "--portability", *flags, library]
    )
    return set(re.findall(r"^(\S+) [A-Za-z] ", listed, re.MULTILINE))


def repository(folder: Path) -> Path:
    """A git repository whose one commit is the checkout as it is now, with its unsaved work."""
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    shell.output([*git, "init", "--initial-branch=main", folder])
    shell.output([*git, f"--work-tree={ROOT}", "add", "--all"], cwd=folder)
    shell.output([*git, "commit", "--no-verify", "--message=Snapshot"], cwd=folder)
    shell.output([*git, "checkout", "."], cwd=folder)
    return folder
