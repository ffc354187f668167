"""Checks of plain arguments. C would refuse most of them too, but could not say which or why."""

import difflib
import numbers
import operator
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from logitkit._core import lib

from .errors import ArgumentError

_Kind = TypeVar("_Kind")


def integer(name: str, value: Any, least: int = 0, greatest: int | None = None) -> int:
    """Without `greatest`, a number larger than any row or history is clamped, to fit a size_t."""
    try:
        found = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if found < least or (greatest is not None and found > greatest):
        span = f"at least {least}" if greatest is None else f"from {least} to {greatest}"
        raise ArgumentError(f"{name} must be {span}, not {found}")
    return min(found, int(lib.LK_MAX_HISTORY) + 1) if greatest is None else found


def seed(value: Any) -> int:
    return integer("seed", value, 0, 2**64 - 1)


def number(name: str, value: Any) -> float:
    if not isinstance(value, float | numbers.Real | np.bool_):
        raise TypeError(f"{name} must be a number, not {value!r}")
    try:
        return float(value)
    except OverflowError:
        raise ArgumentError(f"{name} is too large for a float") from None


def number_in(name: str, value: Any, least: float, greatest: float) -> float:
    if not least <= (found := number(name, value)) <= greatest:
        raise ArgumentError(f"{name} must be from {least:g} to {greatest:g}, not {value!r}")
    return found


def below_one(name: str, value: Any) -> float:
    if not 0 <= (found := number(name, value)) < 1:
        raise ArgumentError(f"{name} must be at least 0 and below 1, not {value!r}")
    return found


def temperature(value: Any, name: str = "temperature") -> float:
    """A kernel's temperature, which unlike a sampler's cannot be 0."""
    if not 0 < (found := value if type(value) is float else number(name, value)) <= 1e6:
        raise ArgumentError(f"{name} must be above 0 and at most 1e6, not {value!r}")
    return found


def boolean(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def instance(name: str, value: Any, kind: type[_Kind]) -> _Kind:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    return value


def list_of(what: str, name: str, value: Any) -> list[Any]:
    try:
        items = iter(value)
    except TypeError:
        raise TypeError(f"{name} must be a list of {what}, not {type(value).__name__}") from None
    return list(items)


def as_many(count: int, things: str, other_count: int, other_things: str) -> None:
    if count != other_count:
        raise ArgumentError(f"there are {count} {things}, but {other_count} {other_things}")


def one_of(kind: str, name: object, known: Iterable[str]) -> int:
    """The index of a name among those known."""
    names = list(known)
    if not isinstance(name, str) or name not in names:
        raise ArgumentError(unknown(kind, name, names))
    return names.index(name)


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that does not exist."""
    names = list(known)
    hint = did_you_mean(name, names) or f"choose from {', '.join(names)}"
    return f"there is no {kind} {name!r}; {hint}"


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """Suggests the known name that is nearest, or is empty if none is near."""
    near = difflib.get_close_matches(str(name).lower(), list(known), n=1, cutoff=0.75)
    return f"did you mean {near[0]!r}?" if near else ""
