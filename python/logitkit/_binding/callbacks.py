"""Python code that C calls. Each of declare.py's callbacks runs the function in its `context`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .c import ffi, lib
from .errors import from_callbacks
from .threads import this_thread


def context(function: Callable[..., object], *first: Any) -> Any:
    """Makes a callback run `function(*first, *its own arguments)`, while the result lives."""
    return ffi.new_handle(partial(function, *first))


def _run(success: int, context: Any, *arguments: Any) -> int:
    depth = this_thread.depth
    try:
        try:
            this_thread.depth = depth + 1
            ffi.from_handle(context)(*arguments)
        finally:
            this_thread.depth = depth
    finally:
        this_thread.depth = depth  # in case Ctrl-C interrupted the first `finally`
    return success


def _keep(kind: type, error: BaseException, traceback: Any) -> None:
    from_callbacks.errors.append(error.with_traceback(traceback))


ffi.def_extern("on_stage", error=lib.LK_ERR_CALLBACK, onerror=_keep)(partial(_run, lib.LK_OK))
for _name in "on_progress", "on_decode", "on_transform", "on_all_gather":
    ffi.def_extern(_name, error=False, onerror=_keep)(partial(_run, True))
