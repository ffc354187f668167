"""Fetches vLLM's source package, and builds the kernels of its CPU sampler."""

import shutil
from pathlib import Path

from . import apt, shell, venvs
from .paths import CACHE, ROOT

VERSION = "0.35.0"  # pinned, because the differences that the docs list are those of this release
_FOLDER = CACHE / "vllm"
SOURCE = _FOLDER / f"vllm-{VERSION}"
KERNELS = SOURCE / "sampling_kernels.so"

TIMED = "0.36.0"  # the release that the benchmark times, whose x86 engine has an exact cut
TIMED_KERNELS = _FOLDER / f"vllm-{TIMED}/timed_kernels.so"

# What its setup.py and its sampler import, of the hundreds of packages that the engine needs.
_IMPORTS = (
    *("setuptools-rust", "setuptools-scm", "aiohttp", "cachetools", "cbor2", "cloudpickle"),
    *("msgspec", "pillow", "psutil", "py-cpuinfo", "pybase64", "pydantic", "pyzmq", "requests"),
    "uvloop",
)
_FLAGS = ["-std=c++20", "-O3", "-march=native", "-shared", "-fPIC", "-fopenmp"]


def install() -> None:
    """What conformance compares with. The heavy environment must have PyTorch already."""
    _build(KERNELS, source(VERSION), ROOT / "tests/conformance/vllm_kernels.cpp")


def install_timed() -> None:
    tree = source(TIMED)
    cut = tree / "csrc/cpu/topk_topp_exact.cpp"
    _build(TIMED_KERNELS, tree, ROOT / "bench/steps/peers/vllm.cpp", cut)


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


def _build(library: Path, tree: Path, bindings: Path, *sources: Path) -> None:
    """Again only if the bindings differ, since each checkout gives them another date."""
    python, record = venvs.peers(), library.with_suffix(".bindings")
    with shell.locked(_FOLDER):
        if library.exists() and record.exists() and record.read_text() == bindings.read_text():
            return
        apt.install("g++")
        shell.say(f"Building {library}")
        torch = Path(shell.output([python, "-c", "import torch; print(*torch.__path__)"]).strip())
        headers = [tree / "csrc", tree / "csrc/cpu", torch / "include"]
        headers += [torch / "include/torch/csrc/api/include"]
        flags = [*_FLAGS, "-DVLLM_CPU_EXTENSION", *(f"-I{folder}" for folder in headers)]
        libraries = [f"-L{torch / 'lib'}", "-ltorch_cpu", "-lc10"]
        shell.output(["g++", *flags, bindings, *sources, *libraries, "-o", library])
        record.write_text(bindings.read_text())
