"""Other Linux architectures, which run under QEMU."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tools.dev import apt, meson, shell
from tools.dev.paths import CACHE, ROOT


@dataclass(frozen=True)
class Target:
    name: str  # Debian's
    cpu: str  # meson's and QEMU's
    triplet: str
    endian: str = "little"
    libraries: tuple[str, ...] = ("libcmocka",)
    flags: tuple[str, ...] = ()

    @property
    def packages(self):
        return (f"gcc-{self.triplet}", f"libc6-dev-{self.name}-cross", "qemu-user")

    @property
    def emulator(self):
        search = f"LD_LIBRARY_PATH={CACHE / self.name}/usr/lib/{self.triplet}"
        return (f"qemu-{self.cpu}", "-L", f"/usr/{self.triplet}", "-E", search)

    def build(self):
        sleef = "enabled" if "libsleef" in self.libraries else "disabled"
        return meson.NATIVE.but(self.name, *self._cross_files(), batch="disabled", sleef=sleef)

    def _cross_files(self):
        """Meson's, with the sysroot in place. Skips the test if this system cannot get that."""
        sysroot = CACHE / self.name
        path = sysroot / "constants.ini"
        constants = {**vars(self), "flags": list(self.flags), "sysroot": str(sysroot)}
        constants["libraries"] = list(self.libraries)  # so that a new one gets unpacked
        text = "[constants]\n" + "".join(f"{key} = {it!r}\n" for key, it in constants.items())
        with shell.locked(sysroot):
            if not path.exists() or path.read_text() != text:
                self._unpack_libraries(sysroot)
                path.write_text(text)
        return path, ROOT / "tests/builds/cross/qemu.ini"

    def _unpack_libraries(self, sysroot):
        """Installing foreign packages could upgrade libc, so apt gets a state of its own."""
        import pytest  # not above, since ./dev reads the packages before it has pytest

        wanted = [f"{library}-dev" for library in self.libraries]
        if not apt.available():
            pytest.skip(f"{' and '.join(wanted)} for {self.name} come from apt")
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
                pytest.skip(f"no apt source here has {self.name} packages\n{update.stderr}")
            shell.output(["apt-get", *private, "-qq", "download", *sorted(words)], cwd=state)
            shutil.rmtree(sysroot, ignore_errors=True)
            for package in state.glob("*.deb"):
                shell.output(["dpkg-deb", "--extract", package, sysroot])


_ARM64_LIBRARIES = ("libcmocka", "libsleef", "libcpu-features", "libcpuinfo")
ARM64 = Target("arm64", "aarch64", "aarch64-linux-gnu", libraries=_ARM64_LIBRARIES)
ARM32 = Target("armhf", "arm", "arm-linux-gnueabihf")
# The first with float vectors, so that the portable backend runs in its generic form.
S390X = Target("s390x", "s390x", "s390x-linux-gnu", endian="big", flags=("-march=z14",))
