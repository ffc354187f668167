"""Real models' heads and hidden states, in the cache folder."""

from pathlib import Path

from . import shell, venvs
from .paths import CACHE

_FOLDER = CACHE / "heads"
_MODELS = 4


def fetch() -> list[Path]:
    """A folder for each model, as tools/real_heads.py writes them."""
    with shell.locked(_FOLDER):
        if len(_saved()) < _MODELS:
            python = venvs.peers(
                "numpy", "torch", "transformers", "sentencepiece", "django", "polib"
            )
            shell.say(f"Fetching real heads and states into {_FOLDER}")
            shell.run([python, "-m", "tools.real_heads", _FOLDER])
    return _saved()


def _saved() -> list[Path]:
    found = sorted(_FOLDER.glob("*/weights.npy"), key=lambda path: path.stat().st_size)
    return [path.parent for path in found]
