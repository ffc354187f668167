"""Beam search and guidance on a real model, beside transformers."""

import pytest

from tools.dev import peers


@pytest.mark.parametrize("method", ["beams", "guidance"])
def test_beside_transformers(method):
    peers.compare("transformers", "methods", method)
