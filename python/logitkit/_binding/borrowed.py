"""Arrays that C goes on reading in place, from one call to the next."""

import weakref
from typing import Any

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
        self._first = array.__array_interface__["data"][0]
        steps = zip(array.shape, array.strides, strict=True)
        self._end = self._first + sum((n - 1) * stride for n, stride in steps) + array.itemsize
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


def _behind(view: Any) -> Any:
    """The object whose memory a view shows, or None."""
    if isinstance(view, memoryview):
        return view.obj
    return view.base if isinstance(view, ndarray) else None
