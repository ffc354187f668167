"""Compare with the real peers, which it installs: transformers, llama.cpp and others."""

import argparse
import os
import textwrap
from collections.abc import Iterator
from types import ModuleType

from . import apt, cli, llama, shell
from .outcomes import Outcome, summary


def main(argv: list[str]) -> int:
    parts = cli.modules_with("check", "tools.dev.conformance")
    parser = argparse.ArgumentParser(
        prog="./dev conform",
        description=__doc__,
        epilog=f"parts:\n{cli.listing(parts)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="the default is all")
    llama.add_option(parser)
    arguments = parser.parse_args(argv)
    if unknown := [name for name in arguments.parts if name not in parts]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(parts)}")
    if arguments.llama:
        os.environ["LOGITKIT_LLAMA"] = str(llama.prefix(arguments.llama))

    everything: list[Outcome] = []
    for name in arguments.parts or parts:
        shell.say(f"Running: {name}")
        outcomes = []
        for outcome in _outcomes(parts[name]):
            _report(name, outcome)
            outcomes.append(outcome)
        if not outcomes:
            raise shell.DevError(f"the part {name} compared nothing")
        everything += outcomes
    print(summary(everything))
    return int(any(outcome.status == "failed" for outcome in everything))


def _outcomes(part: ModuleType) -> Iterator[Outcome]:
    """A part that breaks off has failed, and the others go on."""
    try:
        apt.install(*getattr(part, "PACKAGES", ()))
        yield from part.check()
    except shell.DevError as error:
        yield Outcome("could not finish", "failed", str(error))


def _report(part: str, outcome: Outcome) -> None:
    print(f"{outcome.status.upper()} {part}: {outcome.name}", flush=True)
    if outcome.detail:
        print(textwrap.indent(outcome.detail.rstrip(), "    "), flush=True)
