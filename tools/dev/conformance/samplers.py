"""Edited logits, survivors and probabilities, against transformers, llama.cpp and vLLM."""

from collections.abc import Iterator

from ..outcomes import Outcome
from . import compare, library
from .peers import python_for

PEERS = ("transformers", "llama.cpp", "vllm")


def check() -> Iterator[Outcome]:
    for peer in PEERS:
        yield compare(peer, python_for(peer), "samplers", peer, library())
