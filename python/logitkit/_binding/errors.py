"""Statuses as exceptions, and the checks that name a bad argument."""

import difflib
import numbers
import operator
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np

from logitkit._core import ffi, lib


class Error(Exception):
    """The base of this package's exceptions. A call that fails has changed nothing."""


class ArgumentError(Error, ValueError):
    """A value is out of range, a name is unknown, or an array has the wrong shape."""


class NanError(Error, ValueError):
    """A token that is not banned has a NaN logit."""


class EmptyError(Error, ValueError):
    """Every token is banned."""


class IncompleteError(Error, ValueError):
    """A row of only the best tokens has too few to settle the result. Fetch more and retry."""


class UnsupportedError(Error, RuntimeError):
    """This CPU, this build or this package cannot do it."""


_MEANINGS: dict[int, tuple[type[Exception], str]] = {
    lib.LK_ERR_ARGUMENT: (ArgumentError, ""),
    lib.LK_ERR_NAN: (NanError, "; a sampler with skip_nan bans such tokens"),
    lib.LK_ERR_EMPTY: (EmptyError, ", by a logit of -inf, the bitmask or a setting"),
    lib.LK_ERR_MEMORY: (MemoryError, ""),
    lib.LK_ERR_UNSUPPORTED: (UnsupportedError, "; this build may lack SLEEF"),
    lib.LK_ERR_INCOMPLETE: (IncompleteError, "; call again with more tokens, or the whole row"),
    lib.LK_ERR_CALLBACK: (Error, ""),
    lib.LK_ERR_FORMAT: (ArgumentError, ""),
    lib.LK_ERR_VERSION: (ArgumentError, ""),
    lib.LK_ERR_TRUNCATED: (ArgumentError, ""),
    lib.LK_ERR_DAMAGED: (ArgumentError, ""),
    lib.LK_ERR_MISMATCH: (ArgumentError, ""),
    lib.LK_ERR_DISAGREE: (ArgumentError, "; all need the same seed, settings and history"),
}


class _Raised(threading.local):
    """The exceptions of callbacks, in order, from when C is told until its call has failed."""

    def __init__(self) -> None:
        self.errors: list[BaseException] = []


raised = _Raised()


def text(string: Any) -> str:
    return str(ffi.string(string).decode())


def failure(status: int, argument: str = "") -> BaseException:
    """The exception for a status. `argument` says what LK_ERR_ARGUMENT means for this call."""
    if status == lib.LK_ERR_CALLBACK and raised.errors:
        return raised.errors.pop()
    if status == lib.LK_ERR_ARGUMENT and argument:
        return ArgumentError(argument)
    kind, advice = _MEANINGS[status]
    return kind(text(lib.lk_status_string(status)) + advice)


def check(status: int, argument: str = "") -> None:
    if status:
        raise failure(status, argument)


def whole(name: str, value: Any, least: int = 0, greatest: int | None = None) -> int:
    """An integer in a range. With no `greatest`, one past any row or history is clamped."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if number < least or (greatest is not None and number > greatest):
        span = f"at least {least}" if greatest is None else f"from {least} to {greatest}"
        raise ArgumentError(f"{name} must be {span}, not {number}")
    return min(number, int(lib.LK_MAX_HISTORY) + 1) if greatest is None else number


def real(name: str, value: Any) -> float:
    if not isinstance(value, float | numbers.Real | np.bool_):
        raise TypeError(f"{name} must be a number, not {value!r}")
    try:
        return float(value)
    except OverflowError:
        raise ArgumentError(f"{name} is too large for a float") from None


def within(name: str, value: Any, least: float, greatest: float) -> float:
    number = real(name, value)
    if not least <= number <= greatest:
        raise ArgumentError(f"{name} must be from {least:g} to {greatest:g}, not {value!r}")
    return number


def divisor(name: str, value: Any) -> float:
    """A kernel's temperature, which unlike a sampler's cannot be 0."""
    number = value if type(value) is float else real(name, value)
    if not 0 < number <= 1e6:
        raise ArgumentError(f"{name} must be above 0 and at most 1e6, not {value!r}")
    return number


def listed(name: str, value: Any, of: str) -> list[Any]:
    try:
        items = iter(value)
    except TypeError:
        raise TypeError(f"{name} must be a list of {of}, not {type(value).__name__}") from None
    return list(items)


def nearest(name: object, known: Iterable[str]) -> str:
    """A question that offers the known name that was likely meant, if there is one."""
    near = difflib.get_close_matches(str(name).lower(), list(known), n=1, cutoff=0.75)
    return f"did you mean {near[0]!r}?" if near else ""


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """A message for a name that does not exist, with the nearest that does."""
    names = list(known)
    hint = nearest(name, names) or f"choose from {', '.join(names)}"
    return f"there is no {kind} {name!r}; {hint}"


def choice(kind: str, name: object, known: Iterable[str]) -> int:
    """The place of a name among those known."""
    names = list(known)
    if not isinstance(name, str) or name not in names:
        raise ArgumentError(unknown(kind, name, names))
    return names.index(name)
