"""The manual's scripts and transcripts that need no model, on the installed package."""

import pytest

from tests.docs import snippets


@pytest.mark.parametrize("snippet", snippets.for_python(with_model=False), ids=str)
def test_a_snippet(snippet, tmp_path_factory):
    snippet.run(tmp_path_factory.getbasetemp())  # a snippet may read what an earlier one wrote
