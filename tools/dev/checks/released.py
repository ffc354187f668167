"""Programs built against each release's headers, and its stored files, on today's libraries."""

import ctypes
import difflib
import tempfile
from itertools import count, islice, takewhile
from pathlib import Path

from .. import cmocka, meson, shell
from ..outcomes import Outcome, expect, in_parallel
from ..paths import ROOT

PACKAGES = cmocka.PACKAGES

_SHOWN_LINES = 30


def check() -> list[Outcome]:
    build = meson.build("native", cmocka.OPTIONS, targets=["build.ninja"])
    meson.build("native", cmocka.OPTIONS, targets=_shared_libraries(build))
    folders = (build / "src", build / "src" / "batch")
    link = [flag for folder in folders for flag in (f"-L{folder}", f"-Wl,-rpath,{folder}")]
    link += ["-llogitkit-batch", "-llogitkit", "-lm"]
    backends = _backends(build / "src" / "liblogitkit.so")

    def replay(source: Path) -> list[Outcome]:
        # Until a folder has headers of its own, it is the next release's.
        includes = [f"-I{folder / 'include'}" for folder in (source.parent, ROOT)]
        with tempfile.TemporaryDirectory() as scratch:
            program = Path(scratch, source.stem)
            flags = ["-std=c11", "-O1", "-Wall", "-Wextra", "-Werror", *includes]
            shell.output(["cc", *flags, source, "-o", program, *link])
            return [_prints_its_record(program, source, backend) for backend in backends]

    return in_parallel(replay, sorted(ROOT.glob("tests/released/*/*.c")))


def _shared_libraries(build: Path) -> list[str]:
    """The targets behind the links, which carry the version."""
    links = (build / "src" / "liblogitkit.so", build / "src" / "batch" / "liblogitkit-batch.so")
    return [str(link.resolve().relative_to(build.resolve())) for link in links]


def _backends(library: Path) -> list[str]:
    available = ctypes.CDLL(str(library)).lk_backend_available
    available.argtypes, available.restype = [ctypes.c_size_t], ctypes.c_char_p
    return [name.decode() for name in takewhile(bool, map(available, count()))]


def _prints_its_record(program: Path, source: Path, backend: str) -> Outcome:
    env = {"LOGITKIT_BACKEND": backend, "OMP_WAIT_POLICY": "passive"}
    done = shell.attempt([program], env=env, cwd=source.parent, merge=True, timeout=300)
    recorded, printed = source.with_suffix(".txt").read_text(), done.stdout
    changes = difflib.unified_diff(
        recorded.splitlines(), printed.splitlines(), "recorded", "today", n=0, lineterm=""
    )
    return expect(
        f"{source.parent.name}'s {source.name} prints what was recorded, {backend}",
        done.returncode == 0 and printed == recorded,
        "\n".join([f"status {done.returncode}", *islice(changes, _SHOWN_LINES)]),
    )
