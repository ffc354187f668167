"""What the commands that consist of parts share: choosing the parts, and running one."""

import argparse
import textwrap
import traceback
from collections.abc import Iterator
from types import ModuleType

from . import apt, cli, shell
from .outcomes import Outcome


class Parser(argparse.ArgumentParser):
    """A command line that names parts: the modules of `package` that define check()."""

    def __init__(self, command: str, description: str | None, package: str) -> None:
        self._parts = cli.modules_with("check", package)
        super().__init__(
            prog=f"./dev {command}",
            description=description,
            epilog=f"parts:\n{cli.listing(self._parts)}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        self.add_argument("parts", nargs="*", metavar="PART", help="the default is all")

    def chosen(self, names: list[str]) -> dict[str, ModuleType]:
        """The named parts, or all if none is named."""
        if unknown := [name for name in names if name not in self._parts]:
            self.error(f"there is no part {unknown[0]!r}; choose from {', '.join(self._parts)}")
        return {name: self._parts[name] for name in names or self._parts}


def packages(part: ModuleType) -> tuple[str, ...]:
    return tuple(getattr(part, "PACKAGES", ()))


def outcomes(part: ModuleType) -> Iterator[Outcome]:
    """A part that breaks off or tests nothing has failed, and the others can go on."""
    tested = False
    try:
        apt.install(*packages(part))
        for outcome in part.check():
            tested = True
            yield outcome
        if not tested:
            yield Outcome("ran no test", "failed")
    except shell.DevError as error:
        yield Outcome("could not finish", "failed", str(error))
    except Exception:
        yield Outcome("could not finish", "failed", traceback.format_exc())


def report(part: str, outcome: Outcome) -> None:
    print(f"{outcome.status.upper()} {part}: {outcome.name}", flush=True)
    if outcome.detail:
        print(textwrap.indent(outcome.detail.rstrip(), "    "), flush=True)
