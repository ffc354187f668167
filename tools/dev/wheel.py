"""Build the Python package's wheel, with SLEEF and hwloc inside it.

It is for the Python that runs this command, and goes to build/wheel/.
"""

import argparse
import os
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

from . import apt, shell, venvs
from .paths import BUILD, ROOT

_HAS_HEADERS = Path(sysconfig.get_path("include"), "Python.h").exists()
PACKAGES = (*apt.LIBRARY, "libhwloc-dev", *(() if _HAS_HEADERS else ("python3-dev",)))

_FOLDER = BUILD / "wheel"
_VERSION = sysconfig.get_python_version()


def build() -> Path:
    """Builds the wheel and returns its path."""
    apt.install(*PACKAGES)
    python = venvs.ensure(
        f"wheel-venv-{_VERSION}", "meson-python", "cffi", "build", "auditwheel", "patchelf"
    )
    env = {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    with shell.locked(_FOLDER), tempfile.TemporaryDirectory() as scratch:
        shutil.rmtree(_FOLDER, ignore_errors=True)
        options = [f"-Cbuild-dir={BUILD / f'python-{_VERSION}'}"]
        options += [f"-Csetup-args=-D{feature}=enabled" for feature in ("sleef", "batch")]
        flags = ["--wheel", "--no-isolation", "--outdir", scratch]
        shell.output([python, "-m", "build", *flags, *options, ROOT], env=env)
        # A private libgomp would be a second runtime beside PyTorch's, spinning on the same cores.
        repair = ["repair", "--exclude", "libgomp.so.1", "--wheel-dir", str(_FOLDER)]
        shell.output([python, "-m", "auditwheel", *repair, *Path(scratch).glob("*.whl")], env=env)
        return next(_FOLDER.glob("*.whl"))


def install(wheel: Path, python: Path, folder: Path) -> shell.Environment:
    """Unpacks the wheel in a folder, and returns the environment in which `python` finds it.

    That leaves a shared Python environment as it was, for other checkouts.
    """
    shell.output([python, "-m", "pip", "install", "--no-deps", "--target", folder, wheel])
    return {"PYTHONPATH": str(folder)}


def clean_environment(folder: Path, *requirements: str | Path) -> Path:
    """The Python of a new environment that has only these and what they require."""
    pip = venvs.ensure(f"wheel-venv-{_VERSION}", "pip>=22.3")  # the first with --python
    shell.output([sys.executable, "-m", "venv", "--without-pip", folder])
    python = folder / "bin" / "python"
    install = [pip, "-m", "pip", "--python", python, "install", "--no-compile", *requirements]
    shell.output(install, cwd=folder)
    return python


def main(argv: list[str]) -> int:
    argparse.ArgumentParser(prog="./dev wheel", description=__doc__).parse_args(argv)
    print(build())
    return 0
