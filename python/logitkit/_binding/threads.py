"""Every call into C releases the GIL. So each thread has its own workspace, and objects have locks.

Ctrl-C raises its exception between any two bytecodes, yet must leave no lock held and no change
half made. Python runs no bytecode inside a builtin, such as `any` over a `map` of other builtins,
which is why some loops here are written that way.
"""

import functools
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from operator import attrgetter, methodcaller
from typing import Any, NoReturn, TypeVar, cast

from . import c
from .c import ffi, lib
from .errors import Error

_Result = TypeVar("_Result")
_Method = TypeVar("_Method", bound=Callable[..., Any])

_call, _acquire, _release = map(methodcaller, ("__call__", "acquire", "release"))
_lock_of, _is_held = attrgetter("_lock"), methodcaller("_is_owned")


class _Thread(threading.local):
    def __init__(self) -> None:
        self.depth = 0  # how many callbacks are under way, each inside a call into C
        self.workspaces: dict[int, tuple[int, Any]] = {}


this_thread = _Thread()


def workspace(vocab: int, second: bool = False) -> Any:
    """One of this thread's lk_workspaces, which grow to the largest vocabulary that they have met.

    Code inside a callback gets other workspaces than the call that is waiting for it.
    """
    key = 2 * this_thread.depth + second
    found = this_thread.workspaces.get(key)
    if found is None or found[0] < vocab:
        made = c.result(lib.lk_workspace_create, max(vocab, 1))
        found = this_thread.workspaces[key] = vocab, ffi.gc(made, lib.lk_workspace_destroy)
    return found[1]


def uninterrupted(*steps: "functools.partial[Any]") -> int:
    """Calls builtins or C functions up to the first failed status, with no Ctrl-C between them."""
    return next(filter(None, map(_call, steps)), 0)


class Lockable:
    """Holds a C object that serves one thread at a time: see `locked` and `call_locked`."""

    def __init__(self) -> None:
        self._lock: Any = threading.RLock()
        _lockables[id(self)] = self

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be pickled; send what it was built from")


def _refuse_inside_a_callback(running: Lockable) -> None:
    if this_thread.depth:
        raise Error(
            f"a stage cannot change or run the {type(running).__name__} that is running it; "
            "use a copy, or wait until the call has returned"
        )


def locked(method: _Method, changes: bool = True) -> _Method:
    """Makes a method of a Lockable hold its lock: a quicker `call_locked`, for one object."""

    @functools.wraps(method)
    def with_lock(self: Lockable, /, *arguments: Any, **keywords: Any) -> Any:
        lock = self._lock
        if lock._is_owned():
            if changes:
                _refuse_inside_a_callback(self)
            return method(self, *arguments, **keywords)
        try:
            with lock:
                return method(self, *arguments, **keywords)
        except BaseException:
            if lock._is_owned():  # `with` itself was interrupted
                lock.release()
            raise

    return cast(_Method, with_lock)


def locked_to_read(method: _Method) -> _Method:
    """`locked`, for a method that changes nothing, and so may be called by a running stage."""
    return locked(method, changes=False)


def call_locked(
    function: Callable[[], _Result],
    changes: Sequence[Lockable] = (),
    reads: Sequence[Lockable] = (),
) -> _Result:
    """Holds several locks, taken in an order that all threads agree on."""
    for each in changes if this_thread.depth else ():
        if each._lock._is_owned():
            _refuse_inside_a_callback(each)
    needed = set(map(_lock_of, (*changes, *reads)))
    locks = sorted(itertools.filterfalse(_is_held, needed), key=id)
    try:
        try:
            all(map(_acquire, locks))
            return function()
        finally:
            any(map(_release, filter(_is_held, locks)))
    except BaseException:
        any(map(_release, filter(_is_held, locks)))  # in case `finally` itself was interrupted
        raise


class _AbandonedLock:
    """Replaces a lock whose owner did not survive a fork, and so would never release it."""

    def _is_owned(self) -> NoReturn:
        raise Error("another thread was using this object when the process forked; make a new one")


def _abandon_held_locks() -> None:
    for each in list(_lockables.values()):
        if not isinstance(each._lock, _AbandonedLock) and each._lock.acquire(blocking=False):
            each._lock.release()
        else:
            each._lock = _AbandonedLock()


# By id, because a subclass may have its own equality.
_lockables: weakref.WeakValueDictionary[int, Lockable] = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_abandon_held_locks)
