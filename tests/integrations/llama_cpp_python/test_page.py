"""The manual's example for llama-cpp-python."""

import os

from tests.docs import snippets


def test_the_pages_snippet(tmp_path):
    (tmp_path / "model.gguf").symlink_to(os.environ["MODEL"])
    (snippet,) = snippets.find("python", pages=["docs/guides/llama-cpp.md"])
    snippet.run(tmp_path)
