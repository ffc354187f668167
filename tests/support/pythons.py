"""The Pythons that pytest runs in. Each function takes a scratch folder outside the checkout, and
returns an interpreter and the environment variables that it needs."""

import functools
import os
import shutil
import sys
import threading

from tools.dev import llama, shell, venvs, wheel
from tools.dev.llama_models import model
from tools.dev.paths import CACHE, ROOT

# Pinned, so that a new release cannot fail code that has not changed.
_PYTEST = "pytest==9.2.0"
_CHECKERS = ("ruff==0.17.8", "mypy==2.5.0", _PYTEST, "numpy")

# The newest brings a `kernels` into the environment that the oldest cannot import.
_TRANSFORMERS = {"5.0.0": ["kernels<0.11"], "5.17.0": [], "5.27.1": []}
*OLDER_TRANSFORMERS, NEWEST_TRANSFORMERS = _TRANSFORMERS
_BESIDE_TORCH = ("numpy", "torch", "cffi", "pytest")
_BESIDE_TRANSFORMERS = ("peft", "diffusers")

_building = threading.Lock()
_build_once = functools.cache(wheel.build)


class Unavailable(Exception):
    """This machine cannot have that Python. Its tests count as one skipped test."""


def checkers(_):
    """pytest and the linters, with no logitkit: for tests that build and run other programs."""
    return venvs.ensure("lint-venv", *_CHECKERS), {}


def clean(folder, base=sys.executable):
    """A new environment with the wheel, its extras and pytest alone."""
    if shell.attempt(["env", base, "--version"]).returncode:
        raise Unavailable(f"PATH has no {base}")
    built = _wheel()
    return _fresh(folder, f"{built}[files,plot]", base=base), {"LOGITKIT_WHEEL": str(built)}


def from_git(folder):
    """The same, from the URL of the last commit."""
    _need_git()
    url = ROOT.as_uri().replace("file://", "git+file://localhost")  # older pips need a host
    return _fresh(folder, f"logitkit[files,plot] @ {url}"), {}


def from_sdist(folder):
    _need_git()
    wheel.tool("build", "--sdist", "--outdir", folder / "dist", ROOT)
    (sdist,) = (folder / "dist").iterdir()
    return _fresh(folder, f"{sdist}[files,plot]"), {}


def with_torch(folder, also=()):
    """The shared environment that has PyTorch, with the wheel beside it."""
    python = venvs.peers(*_BESIDE_TORCH, *also)
    return python, {**wheel.install(_wheel(), python, folder / "site"), "OMP_NUM_THREADS": "1"}


def fetch_transformers():
    """All that `with_transformers` downloads."""
    venvs.peers(*_BESIDE_TORCH, *_BESIDE_TRANSFORMERS)
    for version in reversed(_TRANSFORMERS):
        _transformers(version)


def with_transformers(folder, version):
    python, env = with_torch(folder, also=_BESIDE_TRANSFORMERS)
    env["PYTHONPATH"] += f"{os.pathsep}{_transformers(version)}"
    # The environment's own huggingface_hub names a pytest plugin that older ones lack.
    return python, env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def with_llama_cpp(folder):
    python, env = llama.python_package("cffi", "pytest")
    env = {**env, **wheel.install(_wheel(), python, folder / "site")}
    return python, env | {"MODEL": str(model()), "LLAMA_CACHE": str(folder)}


def _wheel():
    with _building:
        return _build_once()


def _need_git():
    if not (ROOT / ".git").exists():
        raise Unavailable("this is not a git checkout")


def _fresh(folder, requirement, base=sys.executable):
    pip = venvs.ensure("pip-venv", "pip>=22.3")  # the first with --python
    shell.output([base, "-m", "venv", "--without-pip", folder / "venv"])
    python = folder / "venv/bin/python"
    install = [pip, "-m", "pip", "--python", python, "install", "--no-compile"]
    shell.output([*install, requirement, _PYTEST], cwd=folder)
    return python


def _transformers(version):
    """A folder of packages that, on the PYTHONPATH, take the place of the shared environment's."""
    folder = CACHE / f"transformers-{version}"
    requirements = f"transformers=={version}", *_TRANSFORMERS[version]
    with shell.locked(folder):
        if not folder.exists():
            shell.say(f"Installing with pip into {folder}: {' '.join(requirements)}")
            draft = folder.with_name(f"{folder.name}.part")
            shutil.rmtree(draft, ignore_errors=True)
            shell.output([venvs.peers(), *venvs.PIP_INSTALL, "--target", draft, *requirements])
            draft.rename(folder)
    return folder
