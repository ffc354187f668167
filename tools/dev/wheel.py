"""Build the Python package's wheel, with SLEEF and hwloc inside it.

It serves every supported Python, by the stable ABI, and goes to build/wheel/.
"""

import argparse
import os
import re
import shutil
import sysconfig
import tempfile
import zipfile
from pathlib import Path

from . import apt, shell, venvs
from .paths import BUILD, ROOT

_HAS_HEADERS = Path(sysconfig.get_path("include"), "Python.h").exists()
PACKAGES = (*apt.LIBRARY, "libhwloc-dev", *(() if _HAS_HEADERS else ("python3-dev",)))

_FOLDER = BUILD / "wheel"
_VERSION = sysconfig.get_python_version()
_TOOLS = ("meson-python>=0.18", "cffi", "setuptools", "build", "auditwheel", "patchelf", "wheel")
OLDEST_TAG = "cp310"

# A private libgomp would be a second runtime beside PyTorch's, spinning on the same cores. hwloc's
# libudev is under the LGPL, so whoever passed the wheel on would owe its source.
_LEFT_TO_THE_SYSTEM = ("libgomp.so.1", "libudev.so.1")


def tool(*command: str | Path) -> None:
    """Runs one of the packaging tools' modules."""
    apt.install(*PACKAGES)
    python = venvs.ensure(f"wheel-venv-{_VERSION}", *_TOOLS)
    path = f"{python.parent}{os.pathsep}{os.environ['PATH']}"
    shell.output([python, "-m", *command], env={"PATH": path})


def build() -> Path:
    """Builds the wheel and returns its path."""
    with shell.locked(_FOLDER), tempfile.TemporaryDirectory() as scratch:
        options = [f"-Cbuild-dir={BUILD / f'python-{_VERSION}'}"]
        options += [f"-Csetup-args=-D{feature}=enabled" for feature in ("sleef", "batch")]
        options += ["-Csetup-args=-Dpython.allow_limited_api=true"]
        tool("build", "--wheel", "--no-isolation", "--outdir", scratch, *options, ROOT)
        # meson-python names the Python that runs it, whatever the limited API's version.
        tool("wheel", "tags", "--remove", f"--python-tag={OLDEST_TAG}", *Path(scratch).iterdir())
        repair = ["repair", f"--wheel-dir={scratch}/repaired"]
        repair += [f"--exclude={library}" for library in _LEFT_TO_THE_SYSTEM]
        tool("auditwheel", *repair, *Path(scratch).iterdir())
        (repaired,) = Path(scratch, "repaired").glob("*.whl")
        if unlicensed := [name for name, has in bundled(repaired).items() if not has]:
            raise shell.DevError(f"packaging/licenses/ has no text for: {' '.join(unlicensed)}")
        # Another part of the tests may be installing the last one, so it is replaced in one move.
        _FOLDER.mkdir(exist_ok=True)
        for other in set(_FOLDER.iterdir()) - {_FOLDER / repaired.name}:
            other.unlink()
        return Path(shutil.move(repaired, _FOLDER / "draft")).replace(_FOLDER / repaired.name)


def bundled(wheel: Path) -> dict[str, bool]:
    """The outside libraries in a wheel, and whether it holds the licence of each."""
    with zipfile.ZipFile(wheel) as archive:
        names = "\n".join(archive.namelist())
    libraries = re.findall(r"\.libs/lib(\w+)", names)
    return {library: f"/licenses/{library}.txt" in names for library in libraries}


def install(wheel: Path, python: Path, folder: Path) -> shell.Environment:
    """Unpacks the wheel in a folder, and returns the environment in which `python` finds it.

    That leaves a shared Python environment as it was, for other checkouts.
    """
    shell.output([python, "-m", "pip", "install", "--no-deps", "--target", folder, wheel])
    return {"PYTHONPATH": str(folder)}


def main(argv: list[str]) -> int:
    argparse.ArgumentParser(prog="./dev wheel", description=__doc__).parse_args(argv)
    print(build())
    return 0
