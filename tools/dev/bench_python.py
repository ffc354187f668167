"""Time a call from Python, and transformers' generate with and without us."""

import argparse
import tempfile
from pathlib import Path

from . import shell, venvs, wheel
from .paths import ROOT


def main(argv: list[str]) -> int:
    argparse.ArgumentParser(prog="./dev bench-python", description=__doc__).parse_args(argv)
    python = venvs.peers("numpy", "torch", "transformers", "cffi")
    with tempfile.TemporaryDirectory() as scratch:
        env = wheel.install(wheel.build(), python, Path(scratch))
        for script in ("python_overhead.py", "python_generate.py"):
            print(shell.output([python, ROOT / "bench" / script], env=env, cwd=Path(scratch)))
    return 0
