"""Each way to install, with the package's tests: a git URL, an sdist, the wheel on each Python."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import pytests, shell, wheel
from ..outcomes import Outcome, skipped
from ..paths import ROOT

PACKAGES = (*wheel.PACKAGES, "git")

_FOR_TESTS = ("matplotlib", "pytest", "safetensors")
_PYTHONS = [f"python3.{minor}" for minor in range(10, 15)]


def check() -> Iterator[Outcome]:
    built = wheel.build()
    for python in _PYTHONS:
        if shell.attempt(["env", python, "--version"]).returncode == 0:
            yield from _installs(f"the wheel on {python}", built, python)
        else:
            yield skipped(f"the wheel on {python}", "PATH has no such Python")
    if not (ROOT / ".git").exists():
        yield skipped("the last commit's git URL and sdist", "this is not a git checkout")
        return
    yield from _installs("the last commit's git URL", f"git+{ROOT.as_uri()}")
    with tempfile.TemporaryDirectory() as scratch:
        wheel.tool("build", "--sdist", "--outdir", scratch, ROOT)
        yield from _installs("the last commit's sdist", next(Path(scratch).iterdir()))


def _installs(name: str, source: str | Path, base: str = sys.executable) -> list[Outcome]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        python = wheel.clean_environment(folder / "venv", source, *_FOR_TESTS, base=base)
        outcomes = pytests.run(python, "tests/python", folder)
    others = [
        Outcome(f"{name}: {one.name}", one.status, one.detail)
        for one in outcomes
        if one.status != "passed"
    ]
    return others or [Outcome(name, "passed", f"{len(outcomes)} tests")]
