"""Python and conda environments in the cache folder, made and filled on first use."""

import importlib.util
import shutil
import sys
from pathlib import Path

from . import apt, shell
from .paths import CACHE

# Pinned, so that a new release cannot fail code that has not changed.
_CHECKERS = ("ruff==0.17.8", "mypy==2.5.0", "pytest==9.2.0", "pytest-xdist==3.9.0", "numpy")


def checkers() -> Path:
    """The light environment's Python: run `-m ruff`, `-m mypy` or `-m pytest` with it."""
    return ensure("lint-venv", *_CHECKERS)


def peers(*requirements: str) -> Path:
    """The Python of the heavy environment, for models and peers, with these installed."""
    return ensure("venv", *requirements)


def ensure(name: str, *requirements: str) -> Path:
    """The Python of the named environment, with these pip requirements installed."""
    folder = CACHE / name
    python = folder / "bin" / "python"
    record = folder / "installed.txt"
    with shell.locked(folder):
        if not (python.exists() and (folder / "bin" / "pip").exists()):
            if importlib.util.find_spec("ensurepip") is None:
                apt.install("python3-venv")
            shell.output([sys.executable, "-m", "venv", "--clear", folder])
        installed = record.read_text().splitlines() if record.exists() else []
        needed = [requirement for requirement in requirements if requirement not in installed]
        if needed:
            shell.say(f"Installing with pip into {folder}: {' '.join(needed)}")
            shell.output([python, "-m", "pip", "install", *needed])
            record.write_text("\n".join([*installed, *needed]))
    return python


def overlay(name: str, *requirements: str) -> Path:
    """A folder of packages that, on the PYTHONPATH, take the place of the heavy environment's."""
    folder = CACHE / name
    with shell.locked(folder):
        if not folder.exists():
            shell.say(f"Installing with pip into {folder}: {' '.join(requirements)}")
            draft = folder.with_name(f"{name}.part")
            shutil.rmtree(draft, ignore_errors=True)
            shell.output([peers(), "-m", "pip", "install", "--target", draft, *requirements])
            draft.rename(folder)
    return folder


def conda(name: str, package: str) -> Path:
    """The prefix of a package from conda-forge."""
    folder = CACHE / name
    with shell.locked(folder):
        if not (folder / "include").exists():
            client = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
            if client is None:
                raise shell.DevError(f"install micromamba, mamba or conda, to get {package}")
            shell.say(f"Installing with {client} into {folder}: {package}")
            channel = ["--override-channels", "--channel", "conda-forge"]
            shell.output([client, "create", "--yes", "--prefix", folder, *channel, package])
    return folder
