"""The wheel inside transformers' generate, on tiny models, under its oldest and newer versions."""

import os

import pytest

from tools.dev import venvs, wheel

PACKAGES = wheel.PACKAGES

# The newest brings a `kernels` into the environment that the oldest cannot import.
_BESIDE = {"5.0.0": ["kernels<0.11"], "5.17.0": [], "5.27.1": []}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    python = venvs.peers("numpy", "torch", "cffi", "pytest", "peft", "diffusers")
    return python, wheel.install(wheel.build(), python, tmp_path_factory.mktemp("site"))


@pytest.mark.parametrize("version", _BESIDE)
def test_the_package(version, installed, inner_pytest):
    python, env = installed
    host = venvs.overlay(f"transformers-{version}", f"transformers=={version}", *_BESIDE[version])
    path = os.pathsep.join([env["PYTHONPATH"], str(host)])
    # The environment's own huggingface_hub names a pytest plugin that older ones lack.
    env = {"PYTHONPATH": path, "OMP_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    inner_pytest(python, "tests/python_transformers", env)
