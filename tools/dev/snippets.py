"""The code in the README and in the Python pages, which must run as it stands."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import shell
from .outcomes import Outcome, expect
from .paths import ROOT

_PAGES = (
    "README.md",
    "docs/python.md",
    "docs/transformers.md",
    "docs/command.md",
    "docs/head.md",
    "docs/rows.md",
    "docs/control.md",
    "docs/saving.md",
    "docs/scoring.md",
    "docs/requests.md",
    "docs/shards.md",
    "docs/watermark.md",
)


@dataclass(frozen=True)
class Snippet:
    name: str
    language: str
    code: str

    @property
    def needs_model(self) -> bool:
        heavy = r"(?m)^\s*(import|from) \S*\b(torch|transformers)\b|--model\b"
        return re.search(heavy, self.code) is not None


def find(*languages: str, pages: Sequence[str] = _PAGES) -> Iterator[Snippet]:
    for page in (ROOT / name for name in pages):
        text = page.read_text(encoding="utf-8")
        for block in re.finditer(r"(?ms)^```(\w*)\n(.*?)^```$", text):
            if block[1] in languages:
                line = text.count("\n", 0, block.start()) + 1
                yield Snippet(f"{page.relative_to(ROOT)}:{line}", block[1], block[2])


def run_python(
    python: Path, scratch: Path, *, needs_model: bool, env: shell.Environment | None = None
) -> Iterator[Outcome]:
    """Each script must succeed, and each session with `logitkit` must print what it shows."""
    env = {**(env or {}), "COLUMNS": "100"}
    for snippet in find("python", "console"):
        if snippet.needs_model != needs_model:
            continue
        if snippet.language == "python":
            done = shell.attempt([python, "-c", snippet.code], env=env, cwd=scratch, merge=True)
            yield expect(f"{snippet.name} runs", done.returncode == 0, done.stdout)
        elif snippet.code.startswith("$ logitkit "):
            yield from _session(snippet, python, scratch, env)


def _session(
    snippet: Snippet, python: Path, scratch: Path, env: shell.Environment
) -> Iterator[Outcome]:
    programs = [env.get("PYTHONPATH", "") + "/bin", str(python.parent), os.environ["PATH"]]
    env = {**env, "PATH": os.pathsep.join(programs)}
    for command, shown in re.findall(r"(?ms)^\$ (.*?[^\\])\n(.*?)(?=^\$ |\Z)", snippet.code):
        done = shell.attempt(["sh", "-c", command], env=env, cwd=scratch)
        same = done.returncode == 0 and done.stdout.split() == shown.split()
        yield expect(f"{snippet.name} prints what it shows", same, done.stdout + done.stderr)
