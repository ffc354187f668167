"""Arrays that C goes on reading in place, from one call to the next."""

import contextlib
import weakref
from collections.abc import MutableMapping
from typing import Any, ClassVar

from numpy import ndarray
from numpy.typing import NDArray

from .arrays import is_tensor
from .errors import Error


class Borrowed:
    """Keeps an array alive, which is not enough: its owner could still move or free the memory."""

    def __init__(self, array: NDArray[Any], name: str) -> None:
        self._array, self._name = array, name
        owner: Any = array
        while (behind := _behind(owner)) is not None:
            owner = behind
        # NumPy refuses to resize an array that has a weak reference, even with refcheck=False.
        self._pin = weakref.ref(owner) if isinstance(owner, ndarray) else None
        self._storage = owner.untyped_storage() if is_tensor(owner) and array.size else None
        start = array.__array_interface__["data"][0]
        spans = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
        self._first = start + sum(min(span, 0) for span in spans)
        self._end = start + sum(max(span, 0) for span in spans) + array.itemsize
        self._protections: list[_Protection] = []
        self.check()

    def protect(self, array: NDArray[Any]) -> None:
        """Makes the caller's own array read-only while this object lives, and those that it shows
        the whole of. Other views that exist already cannot be found, and stay writable."""
        shown: Any = array
        while isinstance(shown, ndarray) and shown.size <= array.nbytes // shown.itemsize:
            if protection := _Protection.of(shown):
                self._protections.append(protection)
            shown = shown.base

    def check(self) -> None:
        """Call this before each use. Nothing stops PyTorch from moving a tensor's storage."""
        if self._storage is None:
            return
        start = self._storage.data_ptr()
        if not start <= self._first < self._end <= start + self._storage.nbytes():
            raise Error(
                f"the {self._name} are read in place, and their tensor's memory has moved, as it "
                "does in share_memory(); make or set it again, or pass a clone()"
            )


class _Protection:
    """An array is read-only for as long as its one such object lives."""

    _by_array: ClassVar[MutableMapping[int, "_Protection"]] = weakref.WeakValueDictionary()
    _released: ClassVar[dict[int, NDArray[Any]]] = {}  # views whose base is still read-only

    @classmethod
    def of(cls, array: NDArray[Any]) -> "_Protection | None":
        """None if it is read-only anyway, or could not be made writable again."""
        if protection := cls._by_array.get(id(array)):
            return protection
        if cls._released.pop(id(array), None) is None and not _may_protect(array):
            return None
        array.flags.writeable = False
        protection = cls._by_array[id(array)] = cls()
        weakref.finalize(protection, cls._release, array)
        return protection

    @classmethod
    def _release(cls, array: NDArray[Any]) -> None:
        cls._released[id(array)] = array
        for key, each in sorted(cls._released.copy().items(), key=lambda it: _depth(it[1])):
            with contextlib.suppress(ValueError):
                each.flags.writeable = True
                cls._released.pop(key, None)


def _may_protect(array: NDArray[Any]) -> bool:
    """NumPy will not set the flag again if it cannot ask the memory's owner, such as a tensor."""
    with contextlib.suppress(ValueError):
        if array.flags.writeable:
            array.flags.writeable = True
            return True
    return False


def _depth(view: Any) -> int:
    return 0 if (behind := _behind(view)) is None else 1 + _depth(behind)


def _behind(view: Any) -> Any:
    """The object whose memory a view shows, or None."""
    if isinstance(view, memoryview):
        return view.obj
    return view.base if isinstance(view, ndarray) else None
