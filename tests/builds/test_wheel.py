"""The wheel, installed in a clean environment: its tests, and the pages' Python snippets."""

import zipfile

import pytest

from tests.suites import snippets
from tools.dev import shell, wheel
from tools.dev.paths import ROOT

PACKAGES = wheel.PACKAGES


@pytest.fixture(scope="module")
def built():
    return wheel.build()


@pytest.fixture(scope="module")
def python(built, tmp_path_factory):
    return wheel.clean_environment(
        tmp_path_factory.mktemp("venv"), f"{built}[files,plot]", "pytest"
    )


def test_the_wheel_is_typed_and_for_manylinux_and_the_stable_abi(built):
    with zipfile.ZipFile(built) as archive:
        names = "\n".join(archive.namelist())
    assert "py.typed" in names and ".cpython-" not in names
    assert f"-{wheel.OLDEST_TAG}-abi3-manylinux" in built.name


def test_the_wheel_bundles_sleef_and_hwloc_alone_with_their_licences(built):
    assert wheel.bundled(built) == {"sleef": True, "hwloc": True}


def test_the_package(python, inner_pytest):
    inner_pytest(python, "tests/python")


@pytest.mark.parametrize(
    "program", sorted(ROOT.glob("tests/released/*/*.py")), ids=lambda it: it.stem
)
def test_a_released_program_prints_what_was_recorded(program, python):
    printed = shell.output([python, program], cwd=program.parent)
    assert printed == program.with_suffix(".txt").read_text()


@pytest.mark.parametrize("snippet", snippets.for_python(with_model=False), ids=str)
def test_a_snippet(snippet, python):
    snippet.run(python, python.parents[1])
