"""A sampler as bytes, and back."""

from typing import TYPE_CHECKING, Any

from logitkit._core import ffi, lib

from ._errors import ArgumentError, check
from ._settings import OUTSIDE

if TYPE_CHECKING:
    from ._sampler import Sampler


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


def outside_of(sampler: "Sampler") -> dict[str, Any]:
    """The settings that bytes cannot hold."""
    return {name: value for name in OUTSIDE if (value := getattr(sampler, name)) is not None}


def restored(sampler: "Sampler", data: bytes, outside: dict[str, Any]) -> tuple[int, int]:
    """Fills a new sampler, and returns its seed and stream."""
    names = ", ".join(OUTSIDE)
    if others := [name for name in outside if name not in OUTSIDE]:
        raise TypeError(
            f"{others[0]!r} comes from the bytes, if it is a setting; load takes {names}"
        )
    sampler.set(**outside)
    view = _view(data)
    status = lib.lk_sampler_restore(sampler._c, view, len(view))
    if status == lib.LK_ERR_MISMATCH:
        raise ArgumentError(f"load needs those of {names} that the saved sampler had, and no other")
    check(status)
    seed, stream = ffi.new("uint64_t *"), ffi.new("uint32_t *")
    check(lib.lk_sampler_get_seed(sampler._c, seed, stream))
    return int(seed[0]), int(stream[0])
