"""The wheel inside llama-cpp-python, beside that package's own sampling."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import llama, pytests, shell, snippets, wheel
from ..llama_generator import model
from ..outcomes import Outcome, expect

PACKAGES = wheel.PACKAGES


def check() -> Iterator[Outcome]:
    python, env = llama.python_package("cffi", "pytest")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "model.gguf").symlink_to(model("q4_0"))
        env = {**env, **wheel.install(wheel.build(), python, folder / "site")}
        env["MODEL"] = str(folder / "model.gguf")
        yield from pytests.run(python, "tests/llama_python", folder, env)
        for snippet in snippets.find("python", pages=["docs/llama-cpp-python.md"]):
            done = shell.attempt([python, "-c", snippet.code], env=env, cwd=folder)
            yield expect(f"{snippet.name} runs", done.returncode == 0, done.stderr)
        speeds = shell.output([python, "tests/llama_python/speed.py"], env=env)
        yield Outcome("both samplers serve the timed calls", "passed", speeds)
