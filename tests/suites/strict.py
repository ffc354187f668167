"""Builds as an engine with warnings as errors would. Many warnings show only when optimising."""

from tests.suites import snippets
from tools.dev import shell, single_file


def compile_single_file(folder, cc, level):
    """The single file, and on it the README's example, which must then run."""
    library = folder / "logitkit"
    single_file.write(library)
    (folder / "first.c").write_text(snippets.find("c", pages=["README.md"])[0].code)
    flags = [level, "-Wall", "-Wextra", "-Werror", f"-I{folder}", "-o", folder / "first"]
    shell.output([cc, *flags, folder / "first.c", library / "logitkit.c", "-lm"])
    assert shell.output([folder / "first"])
