"""Python code that C calls in the middle of a call. Its exception waits until C has returned."""

from collections.abc import Callable
from typing import Any

from logitkit._core import ffi

from .errors import raised
from .threads import this_thread


def _keep(kind: type, error: BaseException, traceback: Any) -> None:
    raised.errors.append(error.with_traceback(traceback))


def define(name: str, function: Callable[..., Any], failed: int) -> None:
    """Gives a body to one of declare.py's callbacks. C gets `failed` for any exception."""

    def nested(*arguments: Any) -> Any:
        depth = this_thread.depth
        try:
            this_thread.depth = depth + 1
            return function(*arguments)
        finally:
            this_thread.depth = depth

    ffi.def_extern(name, error=failed, onerror=_keep)(nested)
