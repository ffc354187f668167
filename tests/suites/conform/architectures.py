"""A tiny model of each of transformers' architectures, with and without us."""

from tools.dev import venvs, wheel

PACKAGES = wheel.PACKAGES


def test_each_architecture(inner_pytest, tmp_path):
    python = venvs.peers("numpy", "torch", "transformers", "cffi", "pytest", "timm", "diffusers")
    env = wheel.install(wheel.build(), python, tmp_path / "site") | {"OMP_NUM_THREADS": "1"}
    inner_pytest(python, "tests/python_transformers", env, "sweep_architectures.py")
