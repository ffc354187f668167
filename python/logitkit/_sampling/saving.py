"""A sampler as bytes, and back."""

from typing import Any

from logitkit._core import ffi, lib

from .._binding.errors import ArgumentError, check
from .settings import OUTSIDE, SETTINGS, Configured

_OUTSIDE = ", ".join(OUTSIDE)


def saved(sampler: Any) -> bytes:
    size = ffi.new("size_t *")
    check(lib.lk_sampler_save(sampler, ffi.NULL, 0, size))
    data = bytearray(size[0])
    check(lib.lk_sampler_save(sampler, ffi.from_buffer(data), len(data), size))
    return bytes(data)


def _view(data: Any) -> Any:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"a saved sampler is bytes, not {type(data).__name__}")
    return ffi.from_buffer(bytes(data))


def vocab_of(data: bytes) -> int:
    view, vocab = _view(data), ffi.new("size_t *")
    check(lib.lk_saved_vocab(view, len(view), vocab))
    return int(vocab[0])


def outside_of(sampler: Configured) -> dict[str, Any]:
    """The settings that bytes cannot hold."""
    values = {name: SETTINGS[name].read(sampler) for name in OUTSIDE}
    return {name: value for name, value in values.items() if value is not None}


def check_outside(outside: dict[str, Any]) -> None:
    if others := [name for name in outside if name not in OUTSIDE]:
        raise TypeError(
            f"{others[0]!r} comes from the bytes, if it is a setting; load takes {_OUTSIDE}"
        )


def restore(sampler: Any, data: bytes) -> None:
    """Fills a new sampler, which has been given the settings that bytes cannot hold."""
    view = _view(data)
    status = lib.lk_sampler_restore(sampler, view, len(view))
    if status == lib.LK_ERR_MISMATCH:
        raise ArgumentError(
            f"load needs those of {_OUTSIDE} that the saved sampler had, and no other"
        )
    check(status)
