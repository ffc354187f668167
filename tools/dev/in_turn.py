"""Runs the parts of a long command one after another, and prints every outcome."""

from collections.abc import Mapping
from types import ModuleType

from . import parts, shell
from .outcomes import Outcome, summary


def run(chosen: Mapping[str, ModuleType]) -> int:
    """Returns the command's exit status."""
    everything: list[Outcome] = []
    for name, part in chosen.items():
        shell.say(f"Running: {name}")
        for outcome in parts.outcomes(part):
            parts.report(name, outcome)
            everything.append(outcome)
    print(summary(everything))
    return int(any(outcome.status == "failed" for outcome in everything))
