"""Time a call from Python, and transformers' generate with and without us.

Each part is a script bench/python_PART.py.
"""

import argparse
import tempfile
from pathlib import Path

from . import shell, venvs, wheel

_PARTS = ("overhead", "generate", "head")


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench-python", description=__doc__)
    parser.add_argument("part", nargs="?", choices=_PARTS, help="(default: all)")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for head: see its --help")
    args = parser.parse_args(argv)
    python = venvs.peers("numpy", "torch", "transformers", "cffi")
    with tempfile.TemporaryDirectory() as scratch:
        env = wheel.install(wheel.build(), python, Path(scratch))
        for part in [args.part] if args.part else _PARTS:
            shell.run([python, "-m", f"bench.python_{part}", *args.arguments], env=env)
    return 0
