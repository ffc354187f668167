"""examples/languages/: each, built by the commands at its top, prints what the README's C does."""

import re
import shutil

import pytest

from tests.docs import snippets
from tools.dev import meson, shell, single_file
from tools.dev.paths import ROOT


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The examples, the single file, and a library that pkg-config finds."""
    folder = tmp_path_factory.mktemp("languages")
    shutil.copytree(ROOT / "examples/languages", folder, dirs_exist_ok=True)
    shutil.copy(meson.NATIVE.make("src/liblogitkit.a"), folder)
    single_file.write(folder)
    (folder / "logitkit.pc").write_text(
        f"includedir={ROOT}/include\nName: logitkit\nDescription:\nVersion: 0\n"
        f"Cflags: -I${{includedir}}\nLibs: -L{folder} -llogitkit -lm\n"
    )
    return folder


def _printed(folder, script):
    return shell.output(["sh", "-ec", script], cwd=folder, env={"PKG_CONFIG_PATH": str(folder)})


def _run(folder, example):
    commands = re.findall(r"(?m)^//   (.*)", (folder / example).read_text())
    return _printed(folder, "\n".join(commands))


@pytest.fixture(scope="module")
def tokens(folder):
    (first,) = [it.code for it in snippets.find("c") if it.code.startswith("/* first.c */")]
    (folder / "first.c").write_text(first)
    printed = _printed(folder, "cc first.c $(pkg-config --cflags --libs logitkit) && ./a.out")
    assert len(set(printed.split())) > 1
    return printed


@pytest.mark.parametrize("example", ["sample.cpp", "sample.mjs"])
def test_an_example(folder, tokens, example):
    assert _run(folder, example) == tokens


def test_rust_gets_the_tokens_the_constants_and_the_comments(folder, tokens):
    assert _run(folder, "sample.rs") == tokens
    declarations = (folder / "logitkit.rs").read_text()
    assert re.search(r"LK_MAX_VOCAB ?: \w+ = 4194304", declarations)
    assert re.search(r'doc = " ?A static sentence for any value', declarations)
