"""Python and conda environments in the cache folder, made and filled on first use."""

import importlib.util
import shutil
import sys
from pathlib import Path

from . import apt, shell
from .paths import CACHE

# Python compiles a module when it is first imported, and most of PyTorch's never are.
PIP_INSTALL = ("-m", "pip", "install", "--no-compile")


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
            shell.output([python, *PIP_INSTALL, *needed])
            record.write_text("\n".join([*installed, *needed]))
    return python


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
