"""Runs clang-tidy on the files of a meson build."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import programs
from tools.dev import shell
from tools.dev.paths import ROOT

_PROCESSES = 8 * shell.CORES  # starting one costs a fifth as much as a typical file
_ALWAYS = (
    "-Wno-unknown-warning-option",  # the build's flags are gcc's
    # The analyzer's usual budget for a function is 225,000, which would take minutes in all.
    *("-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={9000 * programs.SCALE:.0f}"),
)


def compiled_by(build):
    """The files that a build compiles, relative to the root."""
    entries = json.loads((build.compile("build.ninja") / "compile_commands.json").read_text())
    return {os.path.relpath(build.folder / entry["file"], ROOT) for entry in entries}


def examine(build, files, *flags):
    """`flags` are added to those that the build compiles a file with."""
    command = ["clang-tidy", "--quiet", "-p", build.folder]
    command += [f"--extra-arg={flag}" for flag in (*_ALWAYS, *flags)]
    assert files
    shares = [sorted(files)[first::_PROCESSES] for first in range(min(len(files), _PROCESSES))]
    with ThreadPoolExecutor(shell.CORES) as pool:
        runs = pool.map(lambda share: shell.attempt([*command, *share]), shares)
        findings = [done.stdout or done.stderr for done in runs if done.returncode]
    if findings:
        pytest.fail("".join(findings), pytrace=False)
