"""Building for 64-bit Arm on another machine, and running the result under QEMU."""

import shutil
import tempfile
from pathlib import Path

from . import apt, shell
from .paths import CACHE

PACKAGES = ("gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "qemu-user")
TRIPLET = "aarch64-linux-gnu"

_LIBRARIES = ("libcmocka-dev", "libsleef-dev")
_SYSROOT = CACHE / "arm64"
_LIBRARY_FOLDER = _SYSROOT / "usr" / "lib" / TRIPLET

EMULATOR = ("qemu-aarch64", "-L", f"/usr/{TRIPLET}", "-E", f"LD_LIBRARY_PATH={_LIBRARY_FOLDER}")

_CROSS_FILE = f"""\
[binaries]
c = '{TRIPLET}-gcc'
ar = '{TRIPLET}-ar'
strip = '{TRIPLET}-strip'
pkgconfig = 'pkg-config'

[properties]
sys_root = '{_SYSROOT}'
pkg_config_libdir = '{_LIBRARY_FOLDER}/pkgconfig'
needs_exe_wrapper = false

[built-in options]
c_args = ['-idirafter', '{_SYSROOT}/usr/include', '-idirafter', '{_SYSROOT}/usr/include/{TRIPLET}']
c_link_args = ['-L{_LIBRARY_FOLDER}']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""


class UnavailableError(shell.DevError):
    """This system has no way to get the arm64 libraries."""


def cross_file() -> Path:
    """Meson's cross file, with the sysroot that it names in place."""
    path = _SYSROOT / "cross.ini"
    with shell.locked(_SYSROOT):
        if not path.exists() or path.read_text() != _CROSS_FILE:
            _unpack_libraries()
            path.write_text(_CROSS_FILE)
    return path


def _unpack_libraries() -> None:
    """Installing arm64 packages could upgrade the system's libc, so apt gets a state of its own."""
    if not apt.available():
        raise UnavailableError("the arm64 builds of SLEEF and cmocka come from apt")
    shell.say(f"Unpacking into {_SYSROOT}, for arm64: {' '.join(_LIBRARIES)}")
    with tempfile.TemporaryDirectory() as scratch:
        state = Path(scratch)
        (state / "lists" / "partial").mkdir(parents=True)
        (state / "status").touch()
        private = [
            "-oAPT::Architecture=arm64",
            "-oAPT::Architectures=arm64",
            f"-oDir::State::Lists={state}/lists",
            f"-oDir::State::Status={state}/status",
            f"-oDir::Cache={state}",
        ]
        update = shell.attempt(["apt-get", *private, "-qq", "update"])
        needs = shell.attempt(["apt-cache", *private, "depends", "--important", *_LIBRARIES])
        words = {
            word for word in needs.stdout.split() if word.startswith(("libcmocka", "libsleef"))
        }
        if not words:
            raise UnavailableError(f"no apt source here has arm64 packages\n{update.stderr}")
        shell.output(["apt-get", *private, "-qq", "download", *sorted(words)], cwd=state)
        shutil.rmtree(_SYSROOT, ignore_errors=True)
        for package in state.glob("*.deb"):
            shell.output(["dpkg-deb", "--extract", package, _SYSROOT])
