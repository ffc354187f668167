"""The manual's example for llama-cpp-python, and then both speeds."""

import os
import sys

from tests.docs import snippets
from tools.dev import shell


def test_the_pages_snippet(tmp_path):
    (tmp_path / "model.gguf").symlink_to(os.environ["MODEL"])
    (snippet,) = snippets.find("python", pages=["docs/guides/llama-cpp.md"])
    snippet.run(tmp_path)


def test_both_speeds():
    shell.run([sys.executable, "-m", "tests.integrations.llama_cpp_python.speed"])
