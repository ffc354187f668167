"""Runs the parts of a long command one after another, and prints every outcome."""

import textwrap
from collections.abc import Iterator, Mapping
from types import ModuleType

from . import apt, shell
from .outcomes import Outcome, summary


def run(parts: Mapping[str, ModuleType]) -> int:
    """Returns the command's exit status."""
    everything: list[Outcome] = []
    for name in parts:
        shell.say(f"Running: {name}")
        outcomes = []
        for outcome in _outcomes(parts[name]):
            _report(name, outcome)
            outcomes.append(outcome)
        if not outcomes:
            raise shell.DevError(f"the part {name} checked nothing")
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
