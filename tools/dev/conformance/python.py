"""The wheel beside PyTorch: tensors, OpenMP, transformers' generate, and the command on models."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import pytests, snippets, venvs, wheel
from ..outcomes import Outcome
from ..paths import ROOT

PACKAGES = (*wheel.PACKAGES, "espeak-ng")


def check() -> Iterator[Outcome]:
    python = venvs.peers("numpy", "torch", "transformers", "matplotlib", "cffi", "pytest")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        env = {**wheel.install(wheel.build(), python, folder / "site"), "OMP_NUM_THREADS": "1"}
        env["LOGITKIT_EXAMPLES"] = str(ROOT / "examples")
        yield from pytests.run(python, "tests/python_torch", folder, env)
        yield from snippets.run_python(python, folder, needs_model=True, env=env)
