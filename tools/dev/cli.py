"""Finds the commands and runs one. Each module with a `main` is a command, and so is each suite."""

import importlib
import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path

from .shell import DevError

_SUITES = {
    "test": "Run the tests on every backend, and the linters.",
    "conform": "Compare with real peers, which it installs: transformers, llama.cpp and others.",
    "harden": "Run the long checks: limits, soak, other builds, coverage, planted faults, fuzzing.",
}


def listing(docstrings: Mapping[str, str | None]) -> str:
    """A line for each name, with the first line of its docstring."""
    width = max(map(len, docstrings))
    firsts = {name: (text or "").partition("\n")[0] for name, text in sorted(docstrings.items())}
    return "\n".join(f"  {name:{width}}  {first}" for name, first in firsts.items())


def dispatch(argv: list[str]) -> int:
    """Runs the command that argv names, and returns its exit status."""
    modules = {
        entry.name.replace("_", "-"): importlib.import_module(f"tools.dev.{entry.name}")
        for entry in pkgutil.iter_modules([str(Path(__file__).parent)])
    }
    commands = _SUITES | {name: it.__doc__ for name, it in modules.items() if hasattr(it, "main")}
    usage = f"usage: ./dev COMMAND [--help]\n\n{listing(commands)}"
    name, *arguments = argv or ["--help"]
    if name in ("-h", "--help"):
        print(usage)
        return 0
    if name not in commands:
        print(f"dev: there is no command {name!r}\n{usage}", file=sys.stderr)
        return 2
    try:
        if name in _SUITES:
            return int(modules["suites"].run(name, _SUITES[name], arguments))
        return int(modules[name].main(arguments))
    except DevError as error:
        print(f"dev: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
