"""Run llama-server, or any other program on llama.cpp, with logitkit's plug-in.

The program takes the place of this process, so signals, the terminal and the exit status are its
own. It writes the same text for a seed, and logs a line that says whether it skips the LM head.

    logitkit run -- llama-server --model model.gguf
"""

import argparse
import os
import shutil
import signal
import sys
from pathlib import Path

from .. import UnsupportedError

USAGE = "-- PROGRAM [ARGUMENT ...]"

_PLUGIN = Path(__file__).resolve().parents[1] / "liblogitkit-llama.so"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("program", metavar="PROGRAM", help="such as llama-server or ollama")
    rest = parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the program's own")
    rest.required = False  # or argparse asks for them when PROGRAM is missing


def _append(variable: str, value: str) -> None:
    os.environ[variable] = ":".join(filter(None, [os.environ.get(variable), value]))


def run(arguments: argparse.Namespace) -> None:
    if not _PLUGIN.exists():
        raise UnsupportedError("the plug-in for llama.cpp needs 64-bit Linux")
    if ":" in str(_PLUGIN):
        raise UnsupportedError(f"the loader cannot take a path with a colon: {_PLUGIN}")
    if " " in str(_PLUGIN):  # LD_PRELOAD would split it there
        _append("LD_LIBRARY_PATH", str(_PLUGIN.parent))
    _append("LD_PRELOAD", _PLUGIN.name if " " in str(_PLUGIN) else str(_PLUGIN))

    name = arguments.program
    try:
        if Path(name).name.startswith("llama-") and (found := shutil.which(name)):
            program = Path(found).read_bytes()
            if program.startswith(b"\x7fELF") and b"libllama" not in program:
                print(f"logitkit: {name} is static, so no plug-in can be loaded", file=sys.stderr)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvp(name, [name, *arguments.arguments])
    except OSError as error:
        print(f"logitkit run: {name}: {error.strerror}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)  # as a shell does
