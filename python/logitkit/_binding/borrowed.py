"""The caller's arrays that C goes on reading in place, from one call to the next."""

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
        self._array, self._name, owner = array, name, _bases(array)[-1]
        # NumPy refuses to resize an array that has a weak reference, even with refcheck=False.
        self._pin = weakref.ref(owner) if isinstance(owner, ndarray) else None
        self._storage = owner.untyped_storage() if is_tensor(owner) and array.size else None
        start = array.__array_interface__["data"][0]
        spans = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
        self._first = start + sum(min(span, 0) for span in spans)
        self._end = start + sum(max(span, 0) for span in spans) + array.itemsize
        self.check()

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


def read_only(array: object) -> list[object]:
    """Makes a NumPy array read-only while the result lives, and any base that it views whole.

    Other views that exist already cannot be found, and stay writable.
    """
    arrays = [each for each in _bases(array) if isinstance(each, ndarray)]
    return [_WriteLock.of(each) for each in arrays if each.nbytes <= arrays[0].nbytes]


class _WriteLock:
    """An array is read-only while its lock lives. All users of one array share one lock."""

    _by_array: ClassVar[MutableMapping[int, "_WriteLock"]] = weakref.WeakValueDictionary()
    _waiting: ClassVar[dict[int, NDArray[Any]]] = {}  # unlocked views, whose base is still locked

    @classmethod
    def of(cls, array: NDArray[Any]) -> "_WriteLock | None":
        """None if it is read-only anyway, or could not be made writable again."""
        if lock := cls._by_array.get(id(array)):
            return lock
        is_waiting = cls._waiting.pop(id(array), None) is not None
        if not is_waiting and not (array.flags.writeable and _make_writable(array)):
            return None
        array.flags.writeable = False
        lock = cls._by_array[id(array)] = cls()
        weakref.finalize(lock, cls._unlock, array)
        return lock

    @classmethod
    def _unlock(cls, array: NDArray[Any]) -> None:
        cls._waiting[id(array)] = array
        for each in sorted(cls._waiting.copy().values(), key=lambda view: len(_bases(view))):
            if _make_writable(each):
                cls._waiting.pop(id(each), None)


def _make_writable(array: NDArray[Any]) -> bool:
    """NumPy refuses if the array's base is read-only, or is something it cannot ask: a tensor."""
    with contextlib.suppress(ValueError):
        array.flags.writeable = True
        return True
    return False


def _bases(view: Any) -> list[Any]:
    """The view, what it is a view of, and so on. The last owns the memory."""
    if isinstance(view, memoryview):
        return [view, *_bases(view.obj)]
    is_view = isinstance(view, ndarray) and view.base is not None
    return [view, *_bases(view.base)] if is_view else [view]
