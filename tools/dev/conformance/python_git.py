"""pip install from this checkout's git URL, in a clean environment, and the package's tests."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import pytests, wheel
from ..outcomes import Outcome, skipped
from ..paths import ROOT

PACKAGES = (*wheel.PACKAGES, "git")


def check() -> Iterator[Outcome]:
    name = "the last commit installs from its git URL, and passes the package's tests"
    if not (ROOT / ".git").exists():
        yield skipped(name, "this is not a git checkout")
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        url = f"git+{ROOT.as_uri()}"
        python = wheel.clean_environment(folder / "venv", url, "matplotlib", "pytest")
        outcomes = pytests.run(python, "tests/python", folder)
        others = [outcome for outcome in outcomes if outcome.status != "passed"]
        yield from others or [Outcome(name, "passed", f"{len(outcomes)} tests")]
