"""Each release's programs and stored files, on today's headers and libraries."""

import pytest

from tests.support import host
from tools.dev import meson, shell
from tools.dev.paths import ROOT

_SOURCES = sorted(ROOT.glob("tests/released/*/*.c"))


@pytest.fixture(scope="module")
def link_flags():
    build = meson.NATIVE.compile("build.ninja").resolve()
    links = build / "src/batch/liblogitkit-batch.so", build / "src/liblogitkit.so"
    meson.NATIVE.compile(*(str(link.resolve().relative_to(build)) for link in links))
    return [*links, *(f"-Wl,-rpath,{link.parent}" for link in links), "-lm"]


@pytest.mark.parametrize("source", _SOURCES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_prints_what_was_recorded(source, link_flags, tmp_path, subtests):
    flags = ["-std=c11", "-O1", "-Wall", "-Werror", "-Wno-unused-result", f"-I{ROOT / 'include'}"]
    shell.output(["cc", *flags, source, "-o", tmp_path / "program", *link_flags])
    for backend in host.BACKENDS:
        with subtests.test(backend):
            env = {"LOGITKIT_BACKEND": backend, "OMP_WAIT_POLICY": "passive"}
            program = [tmp_path / "program"]
            done = shell.attempt(program, env=env, cwd=source.parent, merge=True, timeout=300)
            assert (done.returncode, done.stdout) == (0, source.with_suffix(".txt").read_text())
