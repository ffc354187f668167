"""Builds the stand-in engines of tests/builds/engines/ outside the checkout, as a user would."""

import re
import shutil
from pathlib import Path

from tools.dev import shell
from tools.dev.paths import ROOT

# The programs of tests/builds/engines/engine/, and what each prints.
PROGRAMS = {"ten_lines": "token 2\n", "everything": "tokens 7 11, exp 1\n"}
COMPILERS = {"gcc": {"CC": "gcc", "CXX": "g++"}, "clang": {"CC": "clang", "CXX": "clang++"}}


def copy_to(folder, name="engine"):
    return Path(shutil.copytree(ROOT / "tests/builds/engines" / name, folder / name))


def works(folder, *steps, env=None, programs=PROGRAMS):
    """The steps, run in the folder, must leave programs there that print the right thing."""
    for step in steps:
        shell.output(step, env=env, cwd=folder)
    printed = {program: shell.output([folder / program], env=env) for program in programs}
    assert printed == programs, printed


def symbols(library, *flags):
    command = ["nm", "--defined-only", "--extern-only", "--portability", *flags, library]
    return set(re.findall(r"^(\S+) [A-Za-z] ", shell.output(command), re.MULTILINE))


def repository(folder):
    """A git repository whose one commit is the checkout as it is now, with its unsaved work."""
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    shell.output([*git, "init", "--initial-branch=main", folder])
    shell.output([*git, f"--work-tree={ROOT}", "add", "--all"], cwd=folder)
    shell.output([*git, "commit", "--no-verify", "--message=Snapshot"], cwd=folder)
    shell.output([*git, "checkout", "."], cwd=folder)
    return folder
