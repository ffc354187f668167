"""A release as its users meet it: built from the tarball, installed, moved and linked."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import engine, shell
from ..engine import CLANG, GCC, Compiler
from ..outcomes import Outcome, expect, succeeds

PACKAGES = (*engine.PACKAGES, "binutils", "cmake")

_STRICT = ("-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror")


def check() -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        source = _release(folder)
        yield succeeds(
            "the tarball holds the single file",
            ["cc", "-fsyntax-only", source / "single-file" / "logitkit.c"],
        )

        prefix = _install(source, folder / "gcc", GCC, "--libdir=lib")
        yield from _exports(prefix)
        yield engine.snippets_compile("embedding.md", prefix / "include")
        yield engine.snippets_compile("head.md", prefix / "include")
        for compiler in (GCC, CLANG):
            yield from _headers(prefix, compiler)
            yield from _routes("shared", prefix, compiler, static=False)
        yield from _through_links(prefix)
        for shared in prefix.glob("lib/*.so*"):
            shared.unlink()  # a linker prefers these to the archives
        for compiler in (GCC, CLANG):
            yield from _routes("static", prefix, compiler, static=True)
        yield _links_with_libm_alone(prefix)
        yield _links_no_head(prefix)
        for flag in ("-ffast-math", "-Ofast", "-ffinite-math-only"):
            yield _refuses(folder / "gcc" / "build", flag)

        # No route may need to be told that archives are all there is.
        options = ("--default-library=static", "--optimization=0")
        prefix = _install(source, folder / "clang", CLANG, *options)
        yield from _routes("archives alone", prefix, CLANG, static=False)


def _release(folder: Path) -> Path:
    """The sources as `meson dist` packs them."""
    repository, build = engine.repository(folder / "repository"), folder / "dist"
    shell.output(["meson", "setup", build, repository])
    shell.output(["meson", "dist", "-C", build, "--no-tests", "--formats=gztar"])
    (tarball,) = build.glob("meson-dist/*.tar.gz")
    shell.output(["tar", "--extract", "--file", tarball], cwd=folder)
    shutil.rmtree(repository)
    return folder / tarball.name.removesuffix(".tar.gz")


def _install(source: Path, folder: Path, compiler: Compiler, *options: str) -> Path:
    """Builds in folder/build, installs, and returns the prefix after moving it."""
    build, prefix = folder / "build", folder / "installed"
    setup: shell.Command = ["meson", "setup", build, source, f"--prefix={prefix}", *options]
    shell.output([*setup, "-Dbatch=enabled", "-Dsleef=enabled"], env=compiler.env)
    shell.output(["meson", "install", "-C", build])
    return prefix.rename(folder / "moved")


def _exports(prefix: Path) -> Iterator[Outcome]:
    libraries = prefix / "lib"
    for archive in sorted(libraries.glob("*.a")):
        foreign = sorted(name for name in engine.symbols(archive) if not name.startswith("lk_"))
        yield expect(f"{archive.name} defines only lk_ names", not foreign, " ".join(foreign))

    headers = "".join(header.read_text() for header in prefix.glob("include/logitkit/*.h"))
    declared = set(re.findall(r"^LK_API [^(;]*\b(lk_\w+)\(", headers, re.MULTILINE))
    exported = {
        name for library in libraries.glob("*.so") for name in engine.symbols(library, "-D")
    }
    yield expect(
        "the shared libraries export what the headers declare, and no more",
        "lk_sample" in declared and exported == declared,
        f"not declared: {sorted(exported - declared)}\nnot exported: {sorted(declared - exported)}",
    )


def _headers(prefix: Path, compiler: Compiler) -> Iterator[Outcome]:
    for header in sorted(prefix.glob("include/logitkit/*.h")):
        for language, standard in (("c", "c99"), ("c++", "c++11")):
            flags = [f"-std={standard}", f"-I{prefix}/include", *_STRICT, "-fsyntax-only"]
            yield succeeds(
                f"{header.name} compiles alone as {standard}, {compiler.c}",
                [compiler.c, *flags, "-include", header, "-x", language, os.devnull],
            )


def _routes(kind: str, prefix: Path, compiler: Compiler, *, static: bool) -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory() as scratch:
        (libdir,) = (path.parent for path in (prefix / "lib").rglob("pkgconfig"))
        env = {"PKG_CONFIG_PATH": str(libdir / "pkgconfig"), "LD_LIBRARY_PATH": str(libdir)}

        def flags(package: str) -> list[str]:
            query = ["pkg-config", "--cflags", "--libs", *(["--static"] * static), package]
            return shell.output(query, env=env).split()

        steps: list[shell.Command] = [
            [compiler.c, "-std=c99", "ten_lines.c", "-oten_lines", *flags("logitkit")],
            [compiler.c, "-std=c99", "everything.c", "-oeverything", *flags("logitkit-batch")],
        ]
        folder = engine.copy_to(Path(scratch, "pkg-config"))
        yield engine.works(f"pkg-config, {kind}, {compiler.c}", folder, steps, env=env)

        found_in = f"-DCMAKE_PREFIX_PATH={prefix}"
        steps = [
            ["cmake", "-GNinja", found_in, f"-Dlogitkit_USE_STATIC_LIBS={static}", "."],
            ["ninja"],
        ]
        folder = engine.copy_to(Path(scratch, "cmake"))
        yield engine.works(f"CMake, {kind}, {compiler.c}", folder, steps, env=compiler.env)


def _through_links(prefix: Path) -> Iterator[Outcome]:
    """The root of a merged /usr has the link lib, and no include beside it."""
    root = prefix.parent / "root"
    root.mkdir()
    (root / "lib").symlink_to(prefix / "lib")
    yield from _routes("through a link", root, GCC, static=False)


def _links_with_libm_alone(prefix: Path) -> Outcome:
    archive = prefix / "lib" / "liblogitkit.a"
    return engine.works(
        "a program that only samples links the archive with libm alone",
        engine.copy_to(prefix.parent / "engine"),
        [["cc", "ten_lines.c", "-oten_lines", f"-I{prefix}/include", archive, "-lm"]],
        programs={"ten_lines": engine.PROGRAMS["ten_lines"]},
    )


def _links_no_head(prefix: Path) -> Outcome:
    """Looks at the program that `_links_with_libm_alone` has built."""
    symbols = shell.output(["nm", prefix.parent / "engine" / "ten_lines"])
    found = re.findall(
        r"\blk_(?:head_\w+|\w+_head|\w+_watermark|\w+_shards?)$", symbols, re.MULTILINE
    )
    name = "a program that only samples links nothing of the head, the watermark or shards"
    return expect(name, "lk_sample" in symbols and not found, " ".join(found))


def _refuses(build: Path, flag: str) -> Outcome:
    """Flags that would delete the library's NaN checks must stop the build, and say why."""
    shell.output(["meson", "configure", build, f"-Dc_args={flag}"])
    done = shell.attempt(["ninja", "-C", build], merge=True)
    refused = done.returncode != 0 and re.search(r"(?i)error.*fast.math", done.stdout) is not None
    return expect(f"the build refuses {flag}", refused, done.stdout)
