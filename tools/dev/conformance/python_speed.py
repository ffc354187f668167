"""Reports what a call from Python costs, and the time saved per token in transformers."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import shell, venvs, wheel
from ..outcomes import Outcome
from ..paths import ROOT

PACKAGES = wheel.PACKAGES


def check() -> Iterator[Outcome]:
    python = venvs.peers("numpy", "torch", "transformers", "cffi")
    with tempfile.TemporaryDirectory() as scratch:
        env = wheel.install(wheel.build(), python, Path(scratch))
        for script in ("python_overhead.py", "python_generate.py"):
            report = shell.output([python, ROOT / "bench" / script], env=env, cwd=Path(scratch))
            yield Outcome(f"bench/{script} runs; its times are not judged", "passed", report)
