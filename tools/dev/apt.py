"""System packages, by their Debian names."""

import os
import shutil

from . import shell
from .paths import CACHE

BUILD_TOOLS = ("gcc", "libc6-dev", "meson", "ninja-build", "pkg-config")
LIBRARY = (*BUILD_TOOLS, "libsleef-dev")

# Older releases, such as Ubuntu 22.04, lack these and ship their files with clang.
_SPLIT_OFF = ("libclang-rt-dev", "libclang-rt-dev-wasm32")

# How to recognise a package on a system without apt: a header or a program that it brings.
# Any other package is looked for as a program of its own name.
_SIGNS = {
    "abigail-tools": "abidiff",
    "binutils": "nm",
    "gcc": "cc",
    "g++": "c++",
    "gcc-aarch64-linux-gnu": "aarch64-linux-gnu-gcc",
    "gcc-arm-linux-gnueabihf": "arm-linux-gnueabihf-gcc",
    "gcc-mingw-w64-x86-64-win32": "x86_64-w64-mingw32-gcc",
    "gcc-s390x-linux-gnu": "s390x-linux-gnu-gcc",
    "libbenchmark-dev": "benchmark/export.h",
    "libc6-dev": "stdio.h",
    "libc6-dev-arm64-cross": "aarch64-linux-gnu-gcc",
    "libc6-dev-armhf-cross": "arm-linux-gnueabihf-gcc",
    "libc6-dev-s390x-cross": "s390x-linux-gnu-gcc",
    "libclang-rt-dev": "clang",
    "libclang-rt-dev-wasm32": "wasm-ld",
    "libcmocka-dev": "cmocka.h",
    "libhwloc-dev": "hwloc.h",
    "libomp-dev": "omp.h",
    "libopenmpi-dev": "mpicc",
    "libsimde-dev": "simde/simde-common.h",
    "libsleef-dev": "sleef.h",
    "llvm": "llvm-ar",
    "ninja-build": "ninja",
    "nodejs": "node",
    "openmpi-bin": "mpirun",
    "python3-dev": "python3",
    "python3-venv": "python3",
    "qemu-user": "qemu-aarch64",
    "wasi-libc": "wasm-ld",
    "wine64": "wine",
}


def available() -> bool:
    """Whether this system installs its packages with apt."""
    return bool(shutil.which("apt-get") and shutil.which("dpkg-query"))


def missing(*packages: str) -> list[str]:
    """Those of the packages that this system lacks."""
    present = _installed if available() else _recognised
    return [package for package in dict.fromkeys(packages) if not present(package)]


def install(*packages: str) -> None:
    """Installs the missing packages and says which. Without apt, it fails and lists them."""
    with shell.locked(CACHE / "apt"):
        needed = missing(*packages)
        if not needed:
            return
        names = " ".join(needed)
        if not available():
            raise shell.DevError(f"install what Debian calls: {names}")
        if os.geteuid() != 0 and not shutil.which("sudo"):
            raise shell.DevError(f"as root, run: apt-get install {names}")
        shell.say(f"Installing with apt: {names}")
        sudo = [] if os.geteuid() == 0 else ["sudo"]
        apt_get = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        # A broken third-party source fails the update, yet seldom matters to the install.
        shell.attempt([*apt_get, "update"])
        needed = [package for package in needed if package not in _SPLIT_OFF or _offered(package)]
        shell.output([*apt_get, "install", "--yes", "--no-install-recommends", *needed])


def _offered(package: str) -> bool:
    return shell.attempt(["apt-cache", "show", package]).returncode == 0


def _installed(package: str) -> bool:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", package]
    return "installed" in shell.attempt(query).stdout.split()


def _recognised(package: str) -> bool:
    sign = _SIGNS.get(package, package)
    if not sign.endswith(".h"):
        return bool(shutil.which(sign))
    preprocess = ["cc", "-E", "-include", sign, "-x", "c", os.devnull]
    return bool(shutil.which("cc")) and shell.attempt(preprocess).returncode == 0
