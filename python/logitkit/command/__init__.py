"""Sample tokens from logits, and see why each token was kept or dropped."""

import argparse
import json
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from .. import Error, __version__
from . import compare, explain, info, sample
from .text import escaped

# Each has `add_arguments`, a `run` that gives the result for --json, and a `show` for people.
_COMMANDS = {"info": info, "sample": sample, "explain": explain, "compare": compare}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="logitkit", description=__doc__)
    parser.add_argument("--version", action="version", version=f"logitkit {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        about = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=about.partition("\n")[0],
            description=about,
            usage=f"logitkit {name} {module.USAGE}",
            prog=f"logitkit {name}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        # By itself, argparse takes -inf, -1e-3 and -1,2 for options.
        command._negative_number_matcher = re.compile(r"(?i)-(\.?\d|inf)")
        command.add_argument("--json", action="store_true", help="print JSON, for scripts")
        module.add_arguments(command)
    return parser


def _finite(value: Any) -> Any:
    """JSON has no infinity, so that becomes a string which float() and Number() both read."""
    return json.loads(json.dumps(value), parse_constant=str)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    command = _COMMANDS[arguments.command]
    try:
        result = command.run(arguments)
    except (Error, OSError, MemoryError) as error:
        print(f"logitkit {arguments.command}: {escaped(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        print(json.dumps(_finite(result)) if arguments.json else command.show(result), flush=True)
    except BrokenPipeError:  # as under `| head`; Python would meet it again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0
