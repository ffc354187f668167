"""The code in the README and the manual, which must work as it stands."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from tools.dev import shell
from tools.dev.paths import ROOT

_MANUAL = sorted(page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md"))
PAGES = ("README.md", "python/README.md", *_MANUAL)

# That page's code needs llama.cpp, so the tests of those integrations take it.
_SELF_CONTAINED = tuple(page for page in PAGES if page != "docs/guides/llama-cpp.md")


@dataclass(frozen=True)
class Snippet:
    name: str
    language: str
    code: str

    def __str__(self):
        return self.name

    @property
    def needs_model(self):
        heavy = r"(?m)^\s*(import|from) \S*\b(torch|transformers)\b|--model\b"
        return re.search(heavy, self.code) is not None

    def run(self, folder):
        """A script must succeed, and a transcript must print what it shows."""
        env = {"COLUMNS": "100"}
        if self.language == "python":
            shell.output([sys.executable, "-c", self.code], env=env, cwd=folder)
            return
        site = os.environ.get("PYTHONPATH", "").partition(os.pathsep)[0]
        programs = [f"{site}/bin", str(Path(sys.executable).parent), os.environ["PATH"]]
        env["PATH"] = os.pathsep.join(programs if site else programs[1:])
        for command, shown in re.findall(r"(?ms)^\$ (.*?[^\\])\n(.*?)(?=^\$ |\Z)", self.code):
            printed = shell.output(["sh", "-c", command], env=env, cwd=folder)
            assert printed.split() == shown.split(), printed


def find(*languages, pages=_SELF_CONTAINED):
    found = []
    for page in pages:
        text = (ROOT / page).read_text(encoding="utf-8")
        for block in re.finditer(r"(?ms)^```(\w*)\n(.*?)^```$", text):
            line = text.count("\n", 0, block.start()) + 1
            found.append(Snippet(f"{page}:{line}", block[1], block[2]))
    return [it for it in found if it.language in languages]


def for_python(*, with_model):
    """The scripts, and the transcripts of the command."""
    transcripts = [it for it in find("console") if it.code.startswith("$ logitkit ")]
    return [it for it in find("python") + transcripts if it.needs_model == with_model]


def compile_c(page, folder, *includes):
    """Each block of C in a page must compile as a file of its own."""
    blocks = find("c", pages=[page])
    assert blocks
    for block in blocks:
        (folder / "block.c").write_text(block.code)
        flags = ["-std=c99", "-Wall", "-Werror", *(f"-I{include}" for include in includes)]
        shell.output(["cc", "-fsyntax-only", *flags, folder / "block.c"])
