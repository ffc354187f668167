"""Time llama-server and llama-cpp-python without logitkit and with it, in tokens per second."""

import os
import tempfile
from pathlib import Path

from . import llama, shell, wheel


def main(argv: list[str]) -> int:
    path = f"{llama.programs('stock')}{os.pathsep}{os.environ['PATH']}"
    python, env = llama.python_package("cffi")
    with tempfile.TemporaryDirectory() as scratch:
        env = {**env, **wheel.install(wheel.build(), python, Path(scratch)), "PATH": path}
        shell.run([python, "-m", "bench.programs.llama_cpp", *argv], env=env)
    return 0
