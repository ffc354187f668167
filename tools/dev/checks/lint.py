"""The quick linters: clang-format, ruff and mypy."""

from collections.abc import Iterator

from .. import sources, venvs
from ..outcomes import Outcome, succeeds

PACKAGES = ("clang-format",)


def check() -> Iterator[Outcome]:
    c_files = sources.find(".c", ".h", ".cc", ".cpp")
    yield succeeds("clang-format", ["clang-format", "--dry-run", "--Werror", *c_files])

    python = venvs.linters()
    yield succeeds("ruff check", [python, "-m", "ruff", "check"])
    yield succeeds("ruff format", [python, "-m", "ruff", "format", "--diff"])
    typed = [file for file in sources.find(".py") if "tests" not in file.parts]
    yield succeeds("mypy", [python, "-m", "mypy", *typed])
