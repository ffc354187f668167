"""The pages' C code, compiled against the public headers, and run if it is a program."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import cmocka, meson, shell, snippets
from ..outcomes import Outcome, expect
from ..paths import ROOT

PACKAGES = cmocka.PACKAGES


def check() -> Iterator[Outcome]:
    libraries = meson.build("native", cmocka.OPTIONS, targets=["src/liblogitkit.a"]) / "src"
    for snippet in snippets.find("c"):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            main = "" if "int main(" in snippet.code else "int main(void) { return 0; }\n"
            (folder / "main.c").write_text(snippet.code + main, encoding="utf-8")
            flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'include'}"]
            links = [str(libraries / "liblogitkit.a"), "-lsleef", "-lm"]
            done = shell.attempt(["cc", *flags, "main.c", *links], cwd=folder, merge=True)
            if done.returncode == 0:
                done = shell.attempt([folder / "a.out"], cwd=folder, merge=True)
            yield expect(f"{snippet.name} works", done.returncode == 0, done.stdout)
