"""The quick linters: clang-format, ruff and mypy."""

import sys

from tools.dev import shell
from tools.dev.paths import ROOT

_FOLDERS = "bench examples include integrations packaging python src tests tools"


def sources(*suffixes):
    files = (file for folder in _FOLDERS.split() for file in (ROOT / folder).rglob("*"))
    return sorted(
        file.relative_to(ROOT) for file in files if file.suffix in suffixes and file.is_file()
    )


def test_clang_format():
    shell.output(["clang-format", "--dry-run", "--Werror", *sources(".c", ".h", ".cc", ".cpp")])


def test_ruff_check():
    shell.output([sys.executable, "-m", "ruff", "check"])


def test_ruff_format():
    shell.output([sys.executable, "-m", "ruff", "format", "--diff"])


def test_mypy():
    typed = [file for file in sources(".py") if "tests" not in file.parts]
    shell.output([sys.executable, "-m", "mypy", *typed])
