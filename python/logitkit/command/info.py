"""Show this CPU's features and backends."""

import argparse
import platform
from typing import Any

from .. import __version__, backend, backends, cpu_features
from .text import table

USAGE = "[--json]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The environment variable LOGITKIT_BACKEND chooses another of the backends."


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "version": __version__,
        "machine": platform.machine(),
        "features": cpu_features(),
        "backends": backends(),
        "backend": backend(),
    }


def show(result: dict[str, Any]) -> str:
    rows = [
        (name, value if isinstance(value, str) else " ".join(value) or "none")
        for name, value in result.items()
    ]
    return table(rows, left=(0, 1))
