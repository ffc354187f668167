"""System packages, by their Debian names."""

import functools
import os
import shutil

from . import shell
from .paths import CACHE

BUILD_TOOLS = ("gcc", "libc6-dev", "meson", "ninja-build", "pkg-config")
LIBRARY = (*BUILD_TOOLS, "libsleef-dev")

# Older releases, such as Ubuntu 22.04, lack these and ship their files with clang.
_SPLIT_OFF = ("libclang-rt-dev", "libclang-rt-dev-wasm32")


def available() -> bool:
    """Whether this system installs its packages with apt."""
    return bool(shutil.which("apt-get") and shutil.which("dpkg-query"))


@functools.cache
def install(*packages: str) -> None:
    """Installs the missing packages and says which. Without apt, it only says what is needed."""
    if not available():
        shell.say(f"This needs what Debian calls: {' '.join(dict.fromkeys(packages))}")
        return
    with shell.locked(CACHE / "apt"):
        needed = [package for package in dict.fromkeys(packages) if not _installed(package)]
        if not needed:
            return
        names = " ".join(needed)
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
