"""Time a call from Python, or transformers' generate without logitkit and with it."""

import argparse
import tempfile
from pathlib import Path

from . import shell, venvs, wheel

_MODULES = {"calls": "bench.steps.python_calls", "transformers": "bench.programs.transformers"}


def prepare() -> tuple[Path, Path]:
    """The Python, and the wheel."""
    return venvs.peers("numpy", "torch", "transformers", "cffi"), wheel.build()


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench-python", description=__doc__)
    parser.add_argument("part", choices=_MODULES)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="see transformers --help")
    args = parser.parse_args(argv)
    python, built = prepare()
    with tempfile.TemporaryDirectory() as scratch:
        env = wheel.install(built, python, Path(scratch))
        shell.run([python, "-m", _MODULES[args.part], *args.arguments], env=env)
    return 0
