"""C's pointers, structs, strings and results, over cffi."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit._core import ffi, lib

from .errors import failure

__all__ = ["ffi", "lib"]

_ITEMS = {"f4": "float", "f8": "double", "i4": "int32_t", "u4": "uint32_t"}
_ARRAY_TYPES = {np.dtype(dtype): ffi.typeof(f"{item}[]") for dtype, item in _ITEMS.items()}


def pointer(array: NDArray[Any] | None) -> Any:
    """Points into a contiguous array, and keeps it alive. None is NULL."""
    return ffi.NULL if array is None else ffi.from_buffer(_ARRAY_TYPES[array.dtype], array)


def address(array: NDArray[Any]) -> Any:
    """The first item of an array of any layout. The caller keeps the array alive."""
    return ffi.cast("void *", array.__array_interface__["data"][0])


def copied(items: Any, n: int, dtype: Any) -> NDArray[Any]:
    """A copy of a C array."""
    return np.frombuffer(ffi.buffer(items, n * np.dtype(dtype).itemsize), dtype).copy()


def struct(name: str, known_to: Any = ffi, /, **fields: Any) -> Any:
    """A new struct with its `size` set, which keeps alive whatever its fields point to."""
    made = known_to.new(f"{name} *", {"size": known_to.sizeof(name), **fields})
    return ffi.gc(made, fields.get)  # this destructor does nothing but hold on to the fields


@functools.cache
def _last_parameter(function: Any) -> Any:
    return ffi.typeof(function).args[-1]


def result(function: Any, *arguments: Any, invalid: str = "") -> Any:
    """Calls a function that returns a status, and writes its result through its last argument."""
    out = ffi.new(_last_parameter(function))
    if status := function(*arguments, out):
        raise failure(status, invalid)
    return out[0]


def text(string: Any) -> str:
    return str(ffi.string(string).decode())


def until_null(entry: Callable[[int], Any]) -> Iterator[Any]:
    """The entries of one of the library's tables, which end in NULL."""
    return itertools.takewhile(bool, map(entry, itertools.count()))


def names(entry: Callable[[int], Any]) -> tuple[str, ...]:
    return tuple(map(text, until_null(entry)))
