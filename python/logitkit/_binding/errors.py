"""The package's exceptions, and the C library's statuses as exceptions."""

import threading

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
    """A sparse row has too few of the best tokens to decide the result. Fetch more and retry."""


class UnsupportedError(Error, RuntimeError):
    """This CPU, this build or this package cannot do it."""


# The exception, and advice to follow the library's own words. Other statuses are ArgumentErrors.
_EXCEPTIONS: dict[int, tuple[type[Exception], str]] = {
    lib.LK_ERR_NAN: (NanError, "; a sampler with skip_nan bans such tokens"),
    lib.LK_ERR_EMPTY: (EmptyError, ", by a logit of -inf, the bitmask or a setting"),
    lib.LK_ERR_MEMORY: (MemoryError, ""),
    lib.LK_ERR_UNSUPPORTED: (UnsupportedError, "; this build may lack SLEEF"),
    lib.LK_ERR_INCOMPLETE: (IncompleteError, "; call again with more tokens, or the whole row"),
    lib.LK_ERR_CALLBACK: (Error, ""),
    lib.LK_ERR_DISAGREE: (ArgumentError, "; all need the same seed, settings and history"),
}


class _FromCallbacks(threading.local):
    """An exception cannot pass through C, so a callback's waits here until C has returned."""

    def __init__(self) -> None:
        self.errors: list[BaseException] = []


from_callbacks = _FromCallbacks()


def failure(status: int, invalid: str = "") -> BaseException:
    """The exception for a status. `invalid` is this call's message for LK_ERR_ARGUMENT."""
    if status == lib.LK_ERR_CALLBACK and from_callbacks.errors:
        return from_callbacks.errors.pop()
    if status == lib.LK_ERR_ARGUMENT and invalid:
        return ArgumentError(invalid)
    kind, advice = _EXCEPTIONS.get(status, (ArgumentError, ""))
    return kind(ffi.string(lib.lk_status_string(status)).decode() + advice)


def check(status: int, invalid: str = "") -> None:
    if status:
        raise failure(status, invalid)
