"""The library as a meson subproject, from a git URL and from a folder, under gcc and clang."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import engine, shell
from ..outcomes import Outcome

PACKAGES = engine.PACKAGES


def check() -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory() as scratch:
        url = engine.repository(Path(scratch, "logitkit")).as_uri()
        for compiler in (engine.GCC, engine.CLANG):
            yield from _builds(engine.copy_to(Path(scratch, compiler.c)), url, compiler)


def _builds(source: Path, url: str, compiler: engine.Compiler) -> Iterator[Outcome]:
    build, wrap = source / "build", source / "subprojects" / "logitkit.wrap"
    build.mkdir()
    wrap.parent.mkdir()
    setup: shell.Command = ["meson", "setup", "--force-fallback-for=logitkit", build, source]
    compile_all = ["ninja", f"-j{shell.CORES}"]

    wrap.write_text(f"[wrap-git]\nurl = {url}\nrevision = main\n")
    yield engine.works(f"a git URL, {compiler.c}", build, [setup, compile_all], env=compiler.env)

    # The clone stays behind as a plain folder, and its objects need no second build.
    wrap.unlink()
    for program in engine.PROGRAMS:
        (build / program).unlink(missing_ok=True)
    steps: list[shell.Command] = [[*setup, "--reconfigure"], compile_all]
    yield engine.works(f"a folder, {compiler.c}", build, steps, env=compiler.env)
