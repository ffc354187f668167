"""Speed up llama.cpp, measure the gain, and see what sampling settings do to logits."""

import argparse
import contextlib
import io
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from .. import Error, __version__
from . import compare, explain, info, run, sample, speed
from .text import escaped

# Each has `add_arguments`, a `run` that gives the result for --json, and a `show` for people.
_COMMANDS = {
    "run": run,  # it never returns
    "speed": speed,
    "explain": explain,
    "sample": sample,
    "compare": compare,
    "info": info,
}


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
        if module is not run:
            command.add_argument("--json", action="store_true", help="print JSON, for scripts")
        module.add_arguments(command)
    return parser


def _finite(value: Any) -> Any:
    """JSON has no infinity, so that becomes a string which float() and Number() both read."""
    return json.loads(json.dumps(value), parse_constant=str)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace | str:
    """The arguments, or the text of --help or --version, whose loss argparse would hide."""
    with contextlib.redirect_stdout(io.StringIO()) as written:
        try:
            return _parser().parse_args(argv)
        except SystemExit as stop:
            if stop.code:
                raise
            return written.getvalue().rstrip("\n")


def _run(arguments: argparse.Namespace, complain: Callable[[str], None]) -> str:
    command = _COMMANDS[arguments.command]
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
        result = command.run(arguments)
    return json.dumps(_finite(result)) if arguments.json else str(command.show(result))


def _print(text: str) -> None:
    if sys.stdout is None:
        raise OSError("standard output is closed")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        print(text, flush=True)
    except OSError as error:  # Python would meet it again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise OSError(error.errno, error.strerror, "standard output") from error


def main(argv: Sequence[str] | None = None) -> int:
    parsed = _parse(argv)
    name = "logitkit" if isinstance(parsed, str) else f"logitkit {parsed.command}"

    def complain(message: str) -> None:
        print(f"{name}: {escaped(message)}", file=sys.stderr)

    try:
        _print(parsed if isinstance(parsed, str) else _run(parsed, complain))
    except BrokenPipeError:  # as under `| head`
        return 141
    except (Error, OSError, MemoryError) as error:
        complain(str(error) or "out of memory")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
