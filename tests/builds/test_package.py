"""A release as its users meet it: built from the tarball, installed, moved and linked."""

import os
import re
import shutil

import pytest

from tests.builds import engine
from tests.docs import snippets
from tests.support import programs
from tools.dev import shell

_STRICT = ("-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror")

by_compiler = pytest.mark.parametrize("cc", engine.COMPILERS)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The sources as `meson dist` packs them."""
    folder = tmp_path_factory.mktemp("release")
    repository, build = engine.repository(folder / "repository"), folder / "dist"
    shell.output(["meson", "setup", build, repository])
    shell.output(["meson", "dist", "-C", build, "--no-tests", "--formats=gztar"])
    (tarball,) = build.glob("meson-dist/*.tar.gz")
    shell.output(["tar", "--extract", "--file", tarball], cwd=folder)
    shutil.rmtree(repository)
    return folder / tarball.name.removesuffix(".tar.gz")


def install(source, folder, cc, *options):
    """Builds in folder/build, installs, and returns the prefix after moving it."""
    build, prefix = folder / "build", folder / "installed"
    setup = ["meson", "setup", build, source, f"--prefix={prefix}", "--optimization=0", *options]
    shell.output([*setup, "-Dbatch=enabled", "-Dsleef=enabled"], env=engine.COMPILERS[cc])
    shell.output(["meson", "install", "-C", build])
    return prefix.rename(folder / "moved")


@pytest.fixture(scope="module")
def prefix(release):
    return install(release, release.parent / "gcc", "gcc", "--libdir=lib")


def both_routes_work(prefix, folder, cc, *, static=False):
    (libdir,) = (path.parent for path in (prefix / "lib").rglob("pkgconfig"))
    env = {"PKG_CONFIG_PATH": str(libdir / "pkgconfig"), "LD_LIBRARY_PATH": str(libdir)}
    steps = []
    for program, package in (("ten_lines", "logitkit"), ("everything", "logitkit-batch")):
        query = ["pkg-config", "--cflags", "--libs", *(["--static"] * static), package]
        flags = shell.output(query, env=env).split()
        steps.append([cc, "-std=c99", f"{program}.c", f"-o{program}", *flags])
    engine.works(engine.copy_to(folder / "pkg-config"), *steps, env=env)

    options = f"-DCMAKE_PREFIX_PATH={prefix}", f"-Dlogitkit_USE_STATIC_LIBS={static}"
    steps = ["cmake", "-GNinja", *options, "."], ["ninja"]
    engine.works(engine.copy_to(folder / "cmake"), *steps, env=engine.COMPILERS[cc])


def test_the_tarball_holds_the_single_file(release):
    shell.output(["cc", "-fsyntax-only", release / "single-file/logitkit.c"])


def test_the_archives_define_only_our_names(prefix):
    names = {name for archive in prefix.glob("lib/*.a") for name in engine.symbols(archive)}
    assert names and not [name for name in names if not name.startswith("lk_")]


def test_the_shared_libraries_export_what_the_headers_declare_and_no_more(prefix):
    headers = "".join(header.read_text() for header in prefix.glob("include/logitkit/*.h"))
    declared = set(re.findall(r"^LK_(?:API|CHECKED) [^(;]*\b(lk_\w+)\(", headers, re.MULTILINE))
    assert "lk_sample" in declared
    assert (prefix / "lib/logitkit/liblogitkit-llama.so").exists()  # preloaded, and never linked
    linked = prefix.glob("lib/*.so")
    assert {name for it in linked for name in engine.symbols(it, "-D")} == declared


@pytest.mark.parametrize("page", ["docs/guides/engine.md", "docs/guides/lm-head.md"])
def test_a_pages_c_compiles(page, prefix, tmp_path):
    snippets.compile_c(page, tmp_path, prefix / "include")


@by_compiler
@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_each_header_compiles_alone(cc, language, standard, prefix):
    headers = list(prefix.glob("include/logitkit/*.h"))
    assert headers
    for header in headers:
        flags = [f"-std={standard}", f"-I{prefix}/include", *_STRICT, "-fsyntax-only"]
        shell.output([cc, *flags, "-include", header, "-x", language, os.devnull])


@by_compiler
def test_linking_the_shared_libraries(cc, prefix, tmp_path):
    both_routes_work(prefix, tmp_path, cc)


@by_compiler
def test_linking_the_archives(cc, prefix, tmp_path):
    without = shutil.ignore_patterns("*.so*")  # a linker prefers these
    copy = shutil.copytree(prefix, tmp_path / "prefix", ignore=without)
    both_routes_work(copy, tmp_path, cc, static=True)


def test_linking_through_a_link(prefix, tmp_path):
    """The root of a merged /usr has the link lib, and no include beside it."""
    (tmp_path / "lib").symlink_to(prefix / "lib")
    both_routes_work(tmp_path, tmp_path, "gcc")


@programs.only_when_long
def test_no_route_needs_telling_that_archives_are_all_there_is(release, tmp_path):
    prefix = install(release, tmp_path, "clang", "--default-library=static")
    both_routes_work(prefix, tmp_path, "clang")


def test_a_program_that_only_samples_links_libm_and_no_head_watermark_or_shards(prefix, tmp_path):
    folder = engine.copy_to(tmp_path)
    link = ["cc", "ten_lines.c", "-oten_lines", f"-I{prefix}/include", prefix / "lib/liblogitkit.a"]
    engine.works(folder, [*link, "-lm"], programs={"ten_lines": engine.PROGRAMS["ten_lines"]})
    symbols = shell.output(["nm", folder / "ten_lines"])
    assert "lk_sample" in symbols
    assert not re.findall(r"(?m)\blk_(?:head_\w+|\w+_head|\w+_watermark|\w+_shards?)$", symbols)


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_a_flag_that_would_delete_the_checks_for_nan_stops_the_build(flag, prefix):
    shell.output(["meson", "configure", prefix.parent / "build", f"-Dc_args={flag}"])
    done = shell.attempt(["ninja", "-C", prefix.parent / "build"], merge=True)
    assert done.returncode and re.search(r"(?i)error.*fast.math", done.stdout)
