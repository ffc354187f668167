"""Time a call from Python, and transformers' generate with and without us."""

import argparse
import tempfile
from pathlib import Path

from . import shell, venvs, wheel
from .paths import ROOT

_SCRIPTS = (
    ["python_overhead.py"],
    ["python_generate.py"],
    ["python_head.py", "distilbert/distilgpt2", "openai-community/gpt2"],
)


def main(argv: list[str]) -> int:
    argparse.ArgumentParser(prog="./dev bench-python", description=__doc__).parse_args(argv)
    python = venvs.peers("numpy", "torch", "transformers", "cffi")
    with tempfile.TemporaryDirectory() as scratch:
        env = wheel.install(wheel.build(), python, Path(scratch))
        for script, *arguments in _SCRIPTS:
            command = [str(python), str(ROOT / "bench" / script), *arguments]
            print(shell.output(command, env=env, cwd=Path(scratch)))
    return 0
