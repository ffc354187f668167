"""Fetches vLLM's source package, and builds the kernels of its CPU sampler."""

import shutil
from pathlib import Path

from . import apt, shell, venvs
from .paths import CACHE, ROOT

VERSION = "0.35.0"  # pinned, because the differences that the docs list are those of this release
_FOLDER = CACHE / "vllm"
SOURCE = _FOLDER / f"vllm-{VERSION}"
KERNELS = SOURCE / "sampling_kernels.so"
_BINDINGS = ROOT / "tests/conformance/vllm_kernels.cpp"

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
    source(VERSION)
    with shell.locked(_FOLDER):
        if not KERNELS.exists() or KERNELS.stat().st_mtime < _BINDINGS.stat().st_mtime:
            _build(python)


def source(version: str) -> Path:
    """The unpacked source package of a release."""
    python, folder = venvs.peers(*_IMPORTS), _FOLDER / f"vllm-{version}"
    with shell.locked(_FOLDER):
        if not folder.exists():
            shell.say(f"Fetching the source of vLLM {version} into {_FOLDER}")
            options = ["--no-deps", "--no-binary=vllm", "--no-build-isolation", f"--dest={_FOLDER}"]
            # pip runs its setup.py, which would look for a GPU and add the device to the version.
            env = {"VLLM_TARGET_DEVICE": "empty", "VLLM_VERSION_OVERRIDE": version}
            shell.output([python, "-m", "pip", "download", *options, f"vllm=={version}"], env=env)
            shutil.unpack_archive(f"{folder}.tar.gz", _FOLDER)
    return folder


def _build(python: Path) -> None:
    apt.install("g++")
    shell.say(f"Building {KERNELS}")
    torch = Path(shell.output([python, "-c", "import torch; print(*torch.__path__)"]).strip())
    headers = [SOURCE / "csrc", SOURCE / "csrc/cpu", torch / "include"]
    headers += [torch / "include/torch/csrc/api/include"]
    flags = [*_FLAGS, "-DVLLM_CPU_EXTENSION", *(f"-I{folder}" for folder in headers)]
    libraries = [f"-L{torch / 'lib'}", "-ltorch_cpu", "-lc10"]
    shell.output(["g++", *flags, _BINDINGS, *libraries, "-o", KERNELS])
