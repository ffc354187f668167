"""What a part of ./dev test reports."""

from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, TypeVar

from . import shell

Item = TypeVar("Item")


@dataclass(frozen=True)
class Outcome:
    """One test's result. `detail` says why it failed or was skipped."""

    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str = ""


def expect(name: str, holds: bool, otherwise: str) -> Outcome:
    """Passed if the condition holds."""
    return Outcome(name, "passed") if holds else Outcome(name, "failed", otherwise)


def skipped(name: str, reason: str) -> Outcome:
    return Outcome(name, "skipped", reason)


def succeeds(name: str, command: shell.Command, env: shell.Environment | None = None) -> Outcome:
    """Passed if the command exits with status 0."""
    done = shell.attempt(command, env=env)
    return expect(name, done.returncode == 0, done.stdout + done.stderr)


def in_parallel(test: Callable[[Item], list[Outcome]], items: Iterable[Item]) -> list[Outcome]:
    """The outcomes for every item, using all cores."""
    with ThreadPoolExecutor(shell.CORES) as pool:
        return [outcome for outcomes in pool.map(test, items) for outcome in outcomes]


def summary(outcomes: Iterable[Outcome]) -> str:
    counts = Counter(outcome.status for outcome in outcomes)
    line = f"{counts['passed']} passed, {counts['failed']} failed"
    return f"{line}, {counts['skipped']} skipped" if counts["skipped"] else line
