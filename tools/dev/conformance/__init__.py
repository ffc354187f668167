"""The parts of ./dev conform, one module each.

A part defines `check() -> Iterable[Outcome]`, and may list the Debian packages that it needs
in `PACKAGES`. The first line of its docstring is its entry in `./dev conform --help`. Parts run
one after another. Every outcome is printed with its detail, so a part can report its counts.

A part installs its peers with `venvs.peers` or `llama.prefix`. Code that imports a peer lives in
tests/conform/, and `compare` runs it.
"""

from pathlib import Path

from .. import apt, meson, shell
from ..outcomes import Outcome


def library() -> Path:
    """Builds the shared library and returns its path."""
    apt.install(*apt.LIBRARY)
    folder = meson.build("conform", {"default_library": "shared", "tests": "false"})
    return folder / "src" / "liblogitkit.so"


def compare(name: str, python: Path, module: str, *arguments: str | Path) -> Outcome:
    """Runs tests/conform/<module>.py. Its standard output is its report, and status 0 passes."""
    command = [python, "-m", f"tests.conform.{module}", *arguments]
    done = shell.attempt(command, env={"OMP_NUM_THREADS": "1"})
    if done.returncode != 0:
        return Outcome(name, "failed", done.stdout + done.stderr)
    return Outcome(name, "passed", done.stdout)
