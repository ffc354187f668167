"""The GIL is released in every call, so threads get a workspace each and take turns on the rest."""

import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NoReturn

from logitkit._core import ffi, lib

from ._errors import Error, check


class _Workspace(threading.local):
    vocab = 0
    c: Any = None

    def serving(self, vocab: int) -> Any:
        """This thread's lk_workspace, which grows to the largest vocabulary that it has met."""
        if vocab > self.vocab or self.c is None:
            made = ffi.new("lk_workspace **")
            check(lib.lk_workspace_create(max(vocab, 1), made))
            self.c = ffi.gc(made[0], lib.lk_workspace_destroy)
            self.vocab = vocab
        return self.c


workspace = _Workspace().serving
second_workspace = _Workspace().serving


class Guarded:
    """Holds a C object that serves one thread at a time. Every use of it holds `_lock`."""

    def __init__(self) -> None:
        self._lock: AbstractContextManager[Any] = threading.RLock()
        _guarded.add(self)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} cannot be pickled; send what it was built from, "
            "such as a sampler's settings, seed, prompt and output"
        )


@contextmanager
def holding(objects: Iterable[Guarded]) -> Iterator[None]:
    """Takes several locks, in an order that all threads agree on."""
    with ExitStack() as stack:
        for each in sorted(objects, key=id):
            stack.enter_context(each._lock)
        yield


class _Abandoned:
    """Replaces a lock whose owner did not survive a fork, and so would never release it."""

    def __enter__(self) -> None:
        raise Error("another thread was using this object when the process forked; make a new one")

    def __exit__(self, *exception: object) -> None:
        pass


def _abandon_held_locks() -> None:
    for each in list(_guarded):
        lock: Any = each._lock
        if not isinstance(lock, _Abandoned) and lock.acquire(blocking=False):
            lock.release()
        else:
            each._lock = _Abandoned()


_guarded: weakref.WeakSet[Guarded] = weakref.WeakSet()
os.register_at_fork(after_in_child=_abandon_held_locks)
