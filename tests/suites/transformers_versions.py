"""The versions of transformers that are tested, each as an environment with the wheel."""

import os

from tools.dev import venvs, wheel

# The newest brings a `kernels` into the environment that the oldest cannot import.
_BESIDE = {"5.0.0": ["kernels<0.11"], "5.17.0": [], "5.27.1": []}
*OLDER, NEWEST = _BESIDE


def install(folder):
    """A Python, and a function from a version of transformers to its environment variables."""
    python = venvs.peers("numpy", "torch", "cffi", "pytest", "peft", "diffusers")
    ours = wheel.install(wheel.build(), python, folder)["PYTHONPATH"]

    def under(version):
        requirements = f"transformers=={version}", *_BESIDE[version]
        path = os.pathsep.join([ours, str(venvs.overlay(f"transformers-{version}", *requirements))])
        # The environment's own huggingface_hub names a pytest plugin that older ones lack.
        return {"PYTHONPATH": path, "OMP_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    return python, under
