"""Fetches vLLM's source package, and builds the kernels of its CPU sampler."""

import shutil
from pathlib import Path

from . import apt, shell, venvs
from .paths import CACHE, ROOT

VERSION = "0.35.0"  # pinned, because the differences that the docs list are those of this release
_FOLDER = CACHE / "vllm"
SOURCE = _FOLDER / f"vllm-{VERSION}"
KERNELS = SOURCE / "sampling_kernels.so"
_BINDINGS = ROOT / "tests/conform/vllm_kernels.cpp"

# What its setup.py and its sampler import, of the hundreds of packages that the engine needs.
_IMPORTS = (
    *("setuptools-rust", "setuptools-scm", "aiohttp", "cachetools", "cbor2", "cloudpickle"),
    *("msgspec", "pillow", "psutil", "py-cpuinfo", "pybase64", "pydantic", "pyzmq", "requests"),
    "uvloop",
)
_FLAGS = ["-std=c++20", "-O3", "-march=native", "-shared", "-fPIC", "-fopenmp"]


def install() -> None:
    """The heavy environment must have PyTorch already."""
    python = venvs.peers(*_IMPORTS)
    with shell.locked(_FOLDER):
        if not SOURCE.exists():
            _download(python)
        if not KERNELS.exists() or KERNELS.stat().st_mtime < _BINDINGS.stat().st_mtime:
            _build(python)


def _download(python: Path) -> None:
    shell.say(f"Fetching the source of vLLM {VERSION} into {_FOLDER}")
    options = ["--no-deps", "--no-binary", "vllm", "--no-build-isolation", "--dest", str(_FOLDER)]
    command = [str(python), "-m", "pip", "download", *options, f"vllm=={VERSION}"]
    # pip runs its setup.py, which would look for a GPU and add the device to the version.
    shell.output(command, env={"VLLM_TARGET_DEVICE": "empty", "VLLM_VERSION_OVERRIDE": VERSION})
    shutil.unpack_archive(_FOLDER / f"vllm-{VERSION}.tar.gz", _FOLDER)


def _build(python: Path) -> None:
    apt.install("g++")
    shell.say(f"Building {KERNELS}")
    torch = Path(shell.output([python, "-c", "import torch; print(*torch.__path__)"]).strip())
    headers = [SOURCE / "csrc", SOURCE / "csrc/cpu", torch / "include"]
    headers += [torch / "include/torch/csrc/api/include"]
    flags = [*_FLAGS, "-DVLLM_CPU_EXTENSION", *(f"-I{folder}" for folder in headers)]
    libraries = [f"-L{torch / 'lib'}", "-ltorch_cpu", "-lc10"]
    shell.output(["g++", *flags, _BINDINGS, *libraries, "-o", KERNELS])
