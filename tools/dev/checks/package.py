"""The installed library as its users meet it: exported names, linking, refused flags."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import apt, shell
from ..outcomes import Outcome, expect
from ..paths import ROOT

PACKAGES = (*apt.LIBRARY, "binutils", "libhwloc-dev")


def check() -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        build, prefix = folder / "build", folder / "prefix"
        shell.output(["meson", "setup", build, f"--prefix={prefix}", "--libdir=lib"])
        shell.output(["meson", "install", "-C", build])
        yield from _exports(prefix)
        yield from _linking(prefix)
        for flag in ("-ffast-math", "-Ofast", "-ffinite-math-only"):
            yield _refuses(build, flag)


def _symbols(library: Path, *flags: str) -> set[str]:
    listed = shell.output(
        ["nm", "--defined-only", "--extern-only", "--portability", *flags, library]
    )
    return set(re.findall(r"^(\S+) [A-Za-z] ", listed, re.MULTILINE))


def _exports(prefix: Path) -> Iterator[Outcome]:
    libraries = prefix / "lib"
    for archive in sorted(libraries.glob("*.a")):
        foreign = sorted(name for name in _symbols(archive) if not name.startswith("lk_"))
        yield expect(f"{archive.name} defines only lk_ names", not foreign, " ".join(foreign))

    headers = "".join(header.read_text() for header in prefix.glob("include/logitkit/*.h"))
    declared = set(re.findall(r"^LK_API [^(;]*\b(lk_\w+)\(", headers, re.MULTILINE))
    exported = {name for library in libraries.glob("*.so") for name in _symbols(library, "-D")}
    yield expect(
        "the shared libraries export what the headers declare, and no more",
        "lk_sample" in declared and exported == declared,
        f"not declared: {sorted(exported - declared)}\nnot exported: {sorted(declared - exported)}",
    )


def _linking(prefix: Path) -> Iterator[Outcome]:
    libraries = prefix / "lib"
    env = {"PKG_CONFIG_PATH": str(libraries / "pkgconfig"), "LD_LIBRARY_PATH": str(libraries)}
    source = shutil.copy(ROOT / "tests" / "package" / "ten_lines.c", prefix)

    def samples(name: str, flags: list[str]) -> Outcome:
        done = shell.attempt(["cc", source, *flags], cwd=prefix, merge=True)
        if done.returncode == 0:
            done = shell.attempt([prefix / "a.out"], env=env, cwd=prefix, merge=True)
        return expect(name, (done.returncode, done.stdout) == (0, "token 2\n"), done.stdout)

    def pkg_config(*flags: str) -> list[str]:
        return shell.output(
            ["pkg-config", *flags, "--cflags", "--libs", "logitkit"], env=env
        ).split()

    yield samples("the shared library links through pkg-config", pkg_config())
    for shared in libraries.glob("*.so*"):
        shared.unlink()  # a linker prefers these to the archives
    yield samples("the static library links through pkg-config", pkg_config("--static"))
    yield samples("the archive links with libm alone", ["-Iinclude", "lib/liblogitkit.a", "-lm"])


def _refuses(build: Path, flag: str) -> Outcome:
    """Flags that would delete the library's NaN checks must stop the build, and say why."""
    shell.output(["meson", "configure", build, f"-Dc_args={flag}"])
    done = shell.attempt(["ninja", "-C", build], merge=True)
    refused = done.returncode != 0 and re.search(r"(?i)error.*fast.math", done.stdout) is not None
    return expect(f"the build refuses {flag}", refused, done.stdout)
