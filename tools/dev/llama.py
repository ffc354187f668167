"""Finds llama.cpp's library: in a folder that the user names, or from conda-forge."""

import argparse
import os
import shutil
from pathlib import Path

from . import shell
from .paths import CACHE

_PACKAGE = "llama.cpp=9222=cpu*"  # pinned, because its sampler interface changes often
_VARIABLE = "LOGITKIT_LLAMA"
_ADVICE = f"name the prefix that llama.cpp is installed in with --llama or {_VARIABLE}"


def add_option(parser: argparse.ArgumentParser) -> None:
    """Adds --llama, whose value goes to `prefix`."""
    parser.add_argument(
        "--llama",
        type=Path,
        metavar="PREFIX",
        help=f"where llama.cpp is installed (default: ${_VARIABLE}, or conda-forge's build)",
    )


def prefix(folder: Path | None = None) -> Path:
    """A folder with include/llama.h and lib/libllama.so, installed first if none is named."""
    named = folder or os.environ.get(_VARIABLE)
    found = Path(named).resolve() if named else _from_conda_forge()
    if not _complete(found):
        raise shell.DevError(f"{found} lacks include/llama.h or lib/libllama.so: {_ADVICE}")
    return found


def version(folder: Path) -> str:
    """The build number and variant that conda recorded, or else where the library is."""
    records = sorted(folder.glob("conda-meta/llama.cpp-*.json"))
    return records[0].stem.removeprefix("llama.cpp-") if records else f"the build in {folder}"


def _complete(folder: Path) -> bool:
    return (folder / "include/llama.h").exists() and (folder / "lib/libllama.so").exists()


def _from_conda_forge() -> Path:
    folder = CACHE / "llama"
    with shell.locked(folder):
        if not _complete(folder):
            client = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
            if client is None:
                raise shell.DevError(f"install micromamba, mamba or conda, or {_ADVICE}")
            shell.say(f"Installing with {client} into {folder}: {_PACKAGE}")
            channel = ["--override-channels", "--channel", "conda-forge"]
            shell.output([client, "create", "--yes", "--prefix", folder, *channel, _PACKAGE])
    return folder
