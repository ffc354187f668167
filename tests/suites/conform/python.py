"""The wheel beside PyTorch: tensors, OpenMP, transformers' generate, and the command on models."""

import pytest

from tests.suites import snippets
from tools.dev import venvs, wheel
from tools.dev.paths import ROOT

PACKAGES = (*wheel.PACKAGES, "espeak-ng")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A Python, a folder outside the checkout, and the environment that has the wheel."""
    python = venvs.peers(
        "numpy", "torch", "transformers", "matplotlib", "cffi", "pytest", "xgrammar"
    )
    folder = tmp_path_factory.mktemp("outside")
    env = {"OMP_NUM_THREADS": "1", "LOGITKIT_EXAMPLES": str(ROOT / "examples")}
    return python, folder, env | wheel.install(wheel.build(), python, folder / "site")


def test_the_package(installed, inner_pytest):
    python, _, env = installed
    inner_pytest(python, "tests/integrations/pytorch", env)


@pytest.mark.parametrize("snippet", snippets.for_python(with_model=True), ids=str)
def test_a_snippet(snippet, installed):
    snippet.run(*installed)
