"""Runs pytest from outside the checkout, and reads its results."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

from . import shell
from .outcomes import Outcome, skipped
from .paths import ROOT


def run(
    python: Path, tests: str, scratch: Path, env: shell.Environment | None = None
) -> list[Outcome]:
    """Copies a folder of tests to `scratch`, so that they can import only what is installed."""
    folder = scratch / Path(tests).name
    shutil.copytree(ROOT / tests, folder, ignore=shutil.ignore_patterns("__pycache__"))
    report = scratch / "report.xml"
    command = [str(python), "-m", "pytest", "-q", "--tb=short", f"--junitxml={report}"]
    done = shell.attempt(command, env=env, cwd=folder, merge=True, timeout=1800)
    if done.returncode not in (0, 1) or not report.exists():
        raise shell.DevError(f"pytest ended with status {done.returncode}\n{done.stdout}")
    return [_outcome(case) for case in ElementTree.parse(report).iter("testcase")]


def _outcome(case: ElementTree.Element) -> Outcome:
    name = f"{case.get('classname')}: {case.get('name')}"
    for child in case:
        if child.tag in ("failure", "error"):
            return Outcome(name, "failed", child.text or "")
        if child.tag == "skipped":
            return skipped(name, child.get("message", ""))
    return Outcome(name, "passed")
