"""Paths for the library's calls, and files that are mapped into memory."""

import mmap
import os
import stat
import weakref
from pathlib import Path

from .c import ffi, lib
from .errors import ArgumentError, Error, check


def c_path(path: str | os.PathLike[str]) -> bytes:
    if b"\0" in (encoded := os.fsencode(path)):
        raise ArgumentError(f"the path {os.fspath(path)!r} has a NUL")
    return encoded


def check_file(status: int, path: str | os.PathLike[str] | None, invalid: str) -> None:
    """As `check`, straight after a call that uses files."""
    if status == lib.LK_ERR_FILE:
        raise OSError(ffi.errno, os.strerror(ffi.errno), path and os.fspath(path))
    check(status, invalid)


class MappedFile:
    """A file's `bytes`, read-only and in place."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        if not stat.S_ISREG(Path(path).stat().st_mode):
            raise ArgumentError(f"cannot load {self.name!r}: it is not a regular file")
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._size_and_time = self._stat()
        size = self._size_and_time[0]  # an empty file cannot be mapped
        self.bytes = mmap.mmap(self._descriptor, size, access=mmap.ACCESS_READ) if size else b""

    def _stat(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def check(self) -> None:
        """Call this before each use: reading past the end of a file that was cut is a crash."""
        if self._stat() != self._size_and_time:
            raise Error(f"{self.name!r} was written to after it was loaded; load it again")
