"""Runs clang-tidy on the files of a meson build."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import programs
from tools.dev import shell
from tools.dev.paths import ROOT

_ALWAYS = (
    "-Wno-unknown-warning-option",  # the build's flags are gcc's
    # The analyzer's usual budget for a function is 225,000, which would take minutes in all.
    *("-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={9000 * programs.SCALE:.0f}"),
)


def compiled_by(build):
    """The files that a build compiles, relative to the root."""
    entries = json.loads((build.configure() / "compile_commands.json").read_text())
    return {os.path.relpath(build.folder / entry["file"], ROOT) for entry in entries}


def examine(build, files, *flags):
    """`flags` are added to those that the build compiles a file with."""
    command = ["clang-tidy", "--quiet", "-p", build.folder]
    command += [f"--extra-arg={flag}" for flag in (*_ALWAYS, *flags)]
    assert files
    with ThreadPoolExecutor(shell.CORES) as pool:
        runs = pool.map(lambda file: shell.attempt([*command, file]), sorted(files))
        findings = [f"{done.args[-1]}:\n{done.stdout}" for done in runs if done.returncode]
    if findings:
        pytest.fail("".join(findings), pytrace=False)
