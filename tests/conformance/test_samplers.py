"""Edited logits, survivors and probabilities, against transformers, llama.cpp and vLLM."""

import pytest

from tools.dev import peers


@pytest.mark.parametrize("peer", peers.SAMPLERS)
def test_no_difference_is_unexplained(peer):
    peers.compare(peer, "samplers", peer)
