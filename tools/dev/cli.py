"""Finds the commands and runs one."""

import importlib
import pkgutil
import sys
from types import ModuleType

from .shell import DevError


def modules_with(function: str, package: str) -> dict[str, ModuleType]:
    """The package's modules that define `function`, by their name on the command line."""
    found = {}
    for entry in pkgutil.iter_modules(importlib.import_module(package).__path__):
        module = importlib.import_module(f"{package}.{entry.name}")
        if hasattr(module, function):
            found[entry.name.replace("_", "-")] = module
    return found


def listing(modules: dict[str, ModuleType]) -> str:
    """A line for each module: its name and the first line of its docstring."""
    width = max(map(len, modules), default=0)
    summaries = {
        name: (module.__doc__ or "").partition("\n")[0] for name, module in modules.items()
    }
    return "\n".join(f"  {name:{width}}  {summary}" for name, summary in summaries.items())


def dispatch(argv: list[str]) -> int:
    """Runs the command that argv names, and returns its exit status."""
    commands = modules_with("main", "tools.dev")
    usage = f"usage: ./dev COMMAND [--help]\n\n{listing(commands)}"
    if not argv or argv[0] in ("-h", "--help"):
        print(usage)
        return 0
    if argv[0] not in commands:
        print(f"dev: there is no command {argv[0]!r}\n{usage}", file=sys.stderr)
        return 2
    try:
        return int(commands[argv[0]].main(argv[1:]))
    except DevError as error:
        print(f"dev: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
