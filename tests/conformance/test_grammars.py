"""Generation under real bitmasks from xgrammar and llguidance."""

import pytest

from tools.dev import peers


@pytest.mark.parametrize("peer", ["xgrammar", "llguidance"])
def test_generation(peer):
    peers.compare(peer, "grammars", peer)
