"""Finds the commands and runs one. Each module here with a `main` is a command."""

import os
import pkgutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from .shell import DevError

# The commands that live with the tests.
_OF_THE_TESTS = {
    "test": "tests.run:test",
    "conform": "tests.run:conform",
    "harden": "tests.run:harden",
    "abi": "tests.builds.abi:main",
    "fuzz": "tests.fuzz.run:main",
    "record-peers": "tests.conformance.record_peers:main",
    "sweep": "tests.c.kernels.sweep:main",
}


def listing(docstrings: Mapping[str, str | None]) -> str:
    """A line for each name, with the first line of its docstring."""
    width = max(map(len, docstrings))
    firsts = {name: (text or "").partition("\n")[0] for name, text in sorted(docstrings.items())}
    return "\n".join(f"  {name:{width}}  {first}" for name, first in firsts.items())


def _commands() -> dict[str, Callable[[list[str]], int]]:
    commands = {name: pkgutil.resolve_name(place) for name, place in _OF_THE_TESTS.items()}
    for entry in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if main := getattr(pkgutil.resolve_name(f"tools.dev.{entry.name}"), "main", None):
            commands[entry.name.replace("_", "-")] = main
    return commands


def dispatch(argv: list[str]) -> int:
    """Runs the command that argv names, and returns its exit status."""
    # Container images often set it. Each new process would then compile NumPy or PyTorch anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    commands = _commands()
    about = {
        name: it.__doc__ or sys.modules[it.__module__].__doc__ for name, it in commands.items()
    }
    usage = f"usage: ./dev COMMAND [--help]\n\n{listing(about)}"
    name, *arguments = argv or ["--help"]
    if name in ("-h", "--help"):
        print(usage)
        return 0
    if name not in commands:
        print(f"dev: there is no command {name!r}\n{usage}", file=sys.stderr)
        return 2
    try:
        return commands[name](arguments)
    except DevError as error:
        print(f"dev: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
