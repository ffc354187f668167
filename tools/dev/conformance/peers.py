"""Installs what the comparisons of single steps need."""

from pathlib import Path

from .. import llama, rows, venvs
from . import vllm

# Pinned, because the differences that the docs list are those of this release.
_TRANSFORMERS = "transformers==5.27.1"


def python_for(peer: str) -> Path:
    """A Python that can load this peer, with real rows in the cache."""
    python = venvs.peers("numpy", "torch", _TRANSFORMERS)
    if peer == "llama.cpp":
        llama.prefix()
    elif peer == "vllm":
        vllm.install()
    elif peer != "transformers":
        venvs.peers(peer)
    if "gpt2" not in rows.saved():
        rows.fetch()
    return python
