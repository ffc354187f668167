"""Fetch real rows of logits from models on Hugging Face.

They go to the cache folder's rows/, for ./dev conform and for logitkit-bench --rows.
"""

import argparse
import re
from pathlib import Path

from . import shell, venvs
from .paths import CACHE, ROOT

FOLDER = CACHE / "rows"
GROUPS = "gpt2+methods"  # for the methods with several rows, and for nothing else


def saved(*, groups: bool = False) -> dict[str, int]:
    """The vocabulary size of each model whose rows are in the cache, smallest first."""
    paths = [path for path in FOLDER.glob("*.npy") if groups or path.stem != GROUPS]
    sizes = {path.stem: _width(path) for path in paths}
    return dict(sorted(sizes.items(), key=lambda item: item[1]))


def fetch() -> None:
    """Saves the rows of each model that is missing. One that cannot be loaded is named."""
    python = venvs.peers("numpy", "torch", "transformers", "sentencepiece")
    with shell.locked(FOLDER):
        shell.say(f"Fetching real rows into {FOLDER}")
        shell.attempt([python, ROOT / "tools/real_rows.py", FOLDER], capture=False)
        if GROUPS not in saved(groups=True):
            shell.attempt([python, "-m", "tools.method_rows", FOLDER / GROUPS], capture=False)
    if not saved():
        raise shell.DevError("no model could be loaded")


def _width(path: Path) -> int:
    with path.open("rb") as file:
        shape = re.search(rb"'shape': \(\d+, (\d+)\)", file.readline())
    if shape is None:
        raise shell.DevError(f"{path} is not a matrix of rows: delete it")
    return int(shape[1])


def main(argv: list[str]) -> int:
    argparse.ArgumentParser(prog="./dev rows", description=__doc__).parse_args(argv)
    fetch()
    for model, vocab in saved().items():
        print(f"{FOLDER / model}.npy: rows of {vocab} logits")
    return 0
