"""llama-server and llama-cli with logitkit, beside stock: the same text, and both speeds."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import llama, pytests, shell, venvs
from ..llama_generator import model
from ..outcomes import Outcome, expect


def check() -> Iterator[Outcome]:
    python = venvs.ensure("llama-venv", "openai", "pytest")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        stock, ours = llama.servers(folder / "ours")
        paths = {"STOCK": stock, "OURS": ours, "MODEL": model("q4_0"), "DRAFT": model("q8_0")}
        env = {name: str(path) for name, path in {**paths, "LLAMA_CACHE": folder}.items()}
        yield _another_version(folder)
        yield from pytests.run(python, "tests/llama_server", folder, env)
        speeds = shell.output([python, "tests/llama_server/speed.py"], env=env)
        yield Outcome("both servers serve the timed requests", "passed", speeds)


def _another_version(folder: Path) -> Outcome:
    tree = shutil.copytree(llama.sources(), folder / "tree")
    with (tree / "common/sampling.cpp").open("a") as file:
        file.write("// a later release\n")
    done = shell.attempt(["cmake", "-S", tree, "-B", folder / "build", llama.WITH_LOGITKIT])
    stops = done.returncode != 0 and "logitkit fits llama.cpp" in done.stderr
    return expect("another version of llama.cpp stops the build", stops, done.stderr)
