"""The GIL is released in every call, so threads get a workspace each and take turns on the rest.

Ctrl-C raises its exception between any two bytecodes. It leaves no lock held, and no change half
made: Python runs no bytecode inside a builtin, such as `any` over a `map` of other builtins.
"""

import functools
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any, NoReturn, TypeVar, cast

from logitkit._core import ffi, lib

from .errors import Error, check

_Result = TypeVar("_Result")
_Method = TypeVar("_Method", bound=Callable[..., Any])

_call, _acquire, _release = map(methodcaller, ("__call__", "acquire", "release"))
_is_ours = methodcaller("_is_owned")


class _Thread(threading.local):
    def __init__(self) -> None:
        self.depth = 0  # the callbacks that are under way, each inside a call of the library
        self.workspaces: dict[int, tuple[int, Any]] = {}


this_thread = _Thread()


def workspace(vocab: int, second: bool = False) -> Any:
    """One of this thread's lk_workspaces, which grow to the largest vocabulary that they have met.

    A callback gets others than the call that it is inside.
    """
    key, workspaces = 2 * this_thread.depth + second, this_thread.workspaces
    if key not in workspaces or workspaces[key][0] < vocab:
        made = ffi.new("lk_workspace **")
        check(lib.lk_workspace_create(max(vocab, 1), made))
        workspaces[key] = vocab, ffi.gc(made[0], lib.lk_workspace_destroy)
    return workspaces[key][1]


def at_once(*steps: "functools.partial[Any]") -> int:
    """Calls builtins or C functions up to the first failed status, with no Ctrl-C between them."""
    return next(filter(None, map(_call, steps)), 0)


class Guarded:
    """Holds a C object that serves one thread at a time, by `locked` methods and `holding`."""

    def __init__(self) -> None:
        self._lock: Any = threading.RLock()
        _guarded[id(self)] = self

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be pickled; send what it was built from")


def _refuse_inside_a_callback(running: Guarded) -> None:
    if this_thread.depth:
        raise Error(
            f"a stage cannot change or run the {type(running).__name__} that is running it; "
            "use a copy, or wait until the call has returned"
        )


def locked(method: _Method, changes: bool = True) -> _Method:
    """Makes a method of a Guarded hold its lock: a quicker `holding`, for one object."""

    @functools.wraps(method)
    def in_turn(self: Guarded, /, *arguments: Any, **keywords: Any) -> Any:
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

    return cast(_Method, in_turn)


def reading(method: _Method) -> _Method:
    """`locked`, for a method that changes nothing, and so may be called by a running stage."""
    return locked(method, changes=False)


def holding(
    objects: Sequence[Guarded],
    function: Callable[..., _Result],
    *inputs: Any,
    only_read: Sequence[Guarded] = (),
) -> _Result:
    """Calls a function under several locks, taken in an order that all threads agree on."""
    for each in objects if this_thread.depth else ():
        if each._lock._is_owned():
            _refuse_inside_a_callback(each)
    wanted = {each._lock for each in (*objects, *only_read) if not each._lock._is_owned()}
    locks = sorted(wanted, key=id)
    try:
        try:
            all(map(_acquire, locks))
            return function(*inputs)
        finally:
            any(map(_release, filter(_is_ours, locks)))
    except BaseException:
        any(map(_release, filter(_is_ours, locks)))  # in case `finally` itself was interrupted
        raise


class _Abandoned:
    """Replaces a lock whose owner did not survive a fork, and so would never release it."""

    def _is_owned(self) -> NoReturn:
        raise Error("another thread was using this object when the process forked; make a new one")


def _abandon_held_locks() -> None:
    for each in list(_guarded.values()):
        if not isinstance(each._lock, _Abandoned) and each._lock.acquire(blocking=False):
            each._lock.release()
        else:
            each._lock = _Abandoned()


# By id, because a subclass may have its own equality.
_guarded: weakref.WeakValueDictionary[int, Guarded] = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_abandon_held_locks)
