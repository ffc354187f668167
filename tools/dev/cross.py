"""Building for another architecture, and running the result under QEMU."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import apt, shell
from .paths import CACHE

_CROSS_FILE = """\
[binaries]
c = {compiler}
ar = '{triplet}-ar'
strip = '{triplet}-strip'
pkgconfig = 'pkg-config'

[properties]
sys_root = '{sysroot}'
pkg_config_libdir = '{libraries}/pkgconfig'
needs_exe_wrapper = false

[built-in options]
c_args = ['-idirafter', '{sysroot}/usr/include', '-idirafter', '{sysroot}/usr/include/{triplet}']
c_link_args = ['-L{libraries}']

[host_machine]
system = 'linux'
cpu_family = '{cpu}'
cpu = '{cpu}'
endian = '{endian}'
"""


class UnavailableError(shell.DevError):
    """This system has no way to get a target's libraries."""


@dataclass(frozen=True)
class Target:
    name: str  # Debian's
    cpu: str  # meson's and QEMU's
    triplet: str
    endian: str = "little"
    libraries: tuple[str, ...] = ("libcmocka",)
    flags: tuple[str, ...] = ()

    @property
    def packages(self) -> tuple[str, ...]:
        return (f"gcc-{self.triplet}", f"libc6-dev-{self.name}-cross", "qemu-user")

    @property
    def emulator(self) -> tuple[str, ...]:
        search = f"LD_LIBRARY_PATH={self._library_folder}"
        return (f"qemu-{self.cpu}", "-L", f"/usr/{self.triplet}", "-E", search)

    @property
    def _sysroot(self) -> Path:
        return CACHE / self.name

    @property
    def _library_folder(self) -> Path:
        return self._sysroot / "usr" / "lib" / self.triplet

    def cross_file(self) -> Path:
        """Meson's cross file, with the sysroot that it names in place."""
        path = self._sysroot / "cross.ini"
        text = _CROSS_FILE.format(
            compiler=[f"{self.triplet}-gcc", *self.flags],
            triplet=self.triplet,
            sysroot=self._sysroot,
            libraries=self._library_folder,
            cpu=self.cpu,
            endian=self.endian,
        )
        with shell.locked(self._sysroot):
            if not path.exists() or path.read_text() != text:
                self._unpack_libraries()
                path.write_text(text)
        return path

    def _unpack_libraries(self) -> None:
        """Installing foreign packages could upgrade libc, so apt gets a state of its own."""
        wanted = [f"{library}-dev" for library in self.libraries]
        if not apt.available():
            raise UnavailableError(f"{' and '.join(wanted)} for {self.name} come from apt")
        shell.say(f"Unpacking into {self._sysroot}, for {self.name}: {' '.join(wanted)}")
        with tempfile.TemporaryDirectory() as scratch:
            state = Path(scratch)
            (state / "lists" / "partial").mkdir(parents=True)
            (state / "status").touch()
            private = [
                f"-oAPT::Architecture={self.name}",
                f"-oAPT::Architectures={self.name}",
                f"-oDir::State::Lists={state}/lists",
                f"-oDir::State::Status={state}/status",
                f"-oDir::Cache={state}",
            ]
            update = shell.attempt(["apt-get", *private, "-qq", "update"])
            needs = shell.attempt(["apt-cache", *private, "depends", "--important", *wanted])
            words = {word for word in needs.stdout.split() if word.startswith(self.libraries)}
            if not words:
                message = f"no apt source here has {self.name} packages\n{update.stderr}"
                raise UnavailableError(message)
            shell.output(["apt-get", *private, "-qq", "download", *sorted(words)], cwd=state)
            shutil.rmtree(self._sysroot, ignore_errors=True)
            for package in state.glob("*.deb"):
                shell.output(["dpkg-deb", "--extract", package, self._sysroot])


ARM64 = Target("arm64", "aarch64", "aarch64-linux-gnu", libraries=("libcmocka", "libsleef"))
ARM32 = Target("armhf", "arm", "arm-linux-gnueabihf")
# The first with float vectors, so that the portable backend runs in its generic form.
S390X = Target("s390x", "s390x", "s390x-linux-gnu", endian="big", flags=("-march=z14",))
