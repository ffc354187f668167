"""Show this CPU's model, features, cores and caches, and the backends that it can run."""

import argparse
import importlib
import platform
from typing import Any

from .. import __version__, backend, backends, cpu_features
from .._binding.c import text
from .text import table, terminal_width, wrapped

USAGE = "[--json]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The environment variable LOGITKIT_BACKEND chooses another of the backends."


def _described(module_name: str, struct: str, function: str) -> dict[str, Any]:
    """The fields of a C struct; none if this build or this machine cannot tell."""
    try:
        module = importlib.import_module(f"logitkit.{module_name}")
    except ImportError:  # logitkit-batch needs hwloc and OpenMP
        return {}
    ffi = module.ffi
    facts = ffi.new(f"{struct} *", {"size": ffi.sizeof(struct)})
    if getattr(module.lib, function)(facts):
        return {}
    values = {name: getattr(facts, name) for name, _ in ffi.typeof(struct).fields if name != "size"}
    return {name: text(it) if isinstance(it, ffi.CData) else it for name, it in values.items()}


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "version": __version__,
        "machine": platform.machine(),
        **_described("_core", "lk_cpu_info", "lk_cpu_describe"),
        "features": cpu_features(),
        **_described("_batch", "lk_topology", "lk_topology_describe"),
        "backends": backends(),
        "backend": backend(),
    }


def show(result: dict[str, Any]) -> str:
    """What is unknown or does not apply is 0 or empty, and is left out."""
    room = max(terminal_width() - max(map(len, result)) - 2, 20)
    rows = []
    for name, value in result.items():
        words = " ".join(value) if isinstance(value, tuple) else str(value)
        lines = wrapped(words, room) if value else []
        rows += [("" if index else name, line) for index, line in enumerate(lines)]
    return table(rows, left=(0, 1))
