"""Each way to install, with the package's tests: a git URL, an sdist, the wheel on each Python."""

import sys

import pytest

from tools.dev import shell, wheel
from tools.dev.paths import ROOT

PACKAGES = (*wheel.PACKAGES, "git")

in_git = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")


@pytest.fixture
def installs(inner_pytest, tmp_path):
    def run(source, base=sys.executable):
        needs = source, "matplotlib", "pytest", "safetensors"
        inner_pytest(wheel.clean_environment(tmp_path / "venv", *needs, base=base), "tests/python")

    return run


@pytest.mark.parametrize("python", [f"python3.{minor}" for minor in range(10, 15)])
def test_the_wheel(python, installs):
    if shell.attempt(["env", python, "--version"]).returncode:
        pytest.skip(f"PATH has no {python}")
    installs(wheel.build(), python)


@in_git
def test_the_last_commits_url(installs):
    installs(f"git+{ROOT.as_uri()}")


@in_git
def test_the_last_commits_sdist(installs, tmp_path):
    wheel.tool("build", "--sdist", "--outdir", tmp_path / "dist", ROOT)
    installs(next((tmp_path / "dist").iterdir()))
