"""Edited logits, survivors and probabilities, against transformers and llama.cpp."""

from collections.abc import Iterator

from ..outcomes import Outcome
from . import compare, library
from .peers import python_for

PEERS = ("transformers", "llama.cpp")


def check() -> Iterator[Outcome]:
    for peer in PEERS:
        yield compare(peer, python_for(peer), "samplers", peer, library())
