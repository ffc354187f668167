"""The manual's C code compiles against the public headers, and runs if it is a program."""

import pytest

from tests.docs import snippets
from tools.dev import meson, shell


@pytest.mark.parametrize("compiler", [["cc", "-xc"], ["c++", "-xc++", "-std=c++17"]], ids=str)
def test_an_ignored_status_is_warned_of(compiler, tmp_path):
    code = "#include <logitkit/logitkit.h>\nvoid f(lk_sampler *s) { lk_sampler_reset(s); }\n"
    (tmp_path / "f").write_text(code)
    done = shell.attempt([*compiler, "-Iinclude", "-c", tmp_path / "f", "-o", tmp_path / "f.o"])
    assert done.returncode == 0 and "-Wunused-result" in done.stderr


# The test of the installed package compiles the code that needs logitkit-batch.
_ON_THE_CORE = [it for it in snippets.find("c") if "logitkit/batch.h" not in it.code]


@pytest.mark.parametrize("snippet", _ON_THE_CORE, ids=str)
def test_a_snippet(snippet, tmp_path):
    main = "" if "int main(" in snippet.code else "int main(void) { return 0; }\n"
    (tmp_path / "main.c").write_text(snippet.code + main, encoding="utf-8")
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-Iinclude", "-o", tmp_path / "main"]
    links = [meson.NATIVE.make("src/liblogitkit.a"), "-lsleef", "-lm"]
    shell.output(["cc", *flags, tmp_path / "main.c", *links])
    shell.output([tmp_path / "main"], cwd=tmp_path)
