"""Files that are used in place, and so must never change under their readers."""

import mmap
import os
import secrets
import shutil
import stat
import weakref
from pathlib import Path
from typing import Any

from .errors import ArgumentError, Error


def write_whole(path: str | os.PathLike[str], data: Any) -> None:
    """Writes a new file beside the old, which it then replaces. A link is followed."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise ArgumentError(f"cannot save to {os.fspath(path)!r}: it is not a regular file")
    draft = target.with_name(f".logitkit-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()


class MappedFile:
    """A file's `bytes`, read-only and in place."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        if not stat.S_ISREG(Path(path).stat().st_mode):
            raise ArgumentError(f"cannot load {self.name!r}: it is not a regular file")
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._stamp = self._read_stamp()
        size = self._stamp[0]  # an empty file cannot be mapped
        self.bytes = mmap.mmap(self._descriptor, size, access=mmap.ACCESS_READ) if size else b""

    def _read_stamp(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def check(self) -> None:
        """Call this before each use: reading past the end of a file that was cut is a crash."""
        if self._read_stamp() != self._stamp:
            raise Error(f"{self.name!r} was written to after it was loaded; load it again")
