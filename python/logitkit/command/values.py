"""Typed values, as argparse's `type` functions."""

import math
import re
from argparse import ArgumentTypeError
from collections.abc import Callable

_SEPARATOR = r"\s*[,;]\s*|\s+"


def words(text: str) -> list[str]:
    """Splits a list at commas, semicolons or spaces. It may be pasted with its brackets."""
    text = text.strip().strip("[]()").strip()
    return re.split(_SEPARATOR, text) if text else []


def number(text: str) -> float:
    try:
        value = float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise ArgumentTypeError(f"{text[:40]!r} is not a number; write it as in -1.5") from None
    if math.isinf(value) and "inf" not in text.lower():
        raise ArgumentTypeError(f"{text!r} is too large")
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def numbers(text: str) -> list[float]:
    text = text.strip().strip("[]()").strip().rstrip(",;")
    found = [number(word) for word in words(text)]
    # In "2,5 1,4" the commas may be decimal points, in "1,234.5, 2" they may mark thousands,
    # and "0,-3 1,-1" may be a table that has lost its line ends.
    separators = {each.strip() for each in re.findall(_SEPARATOR, text)}
    if len(separators) > 1 or (re.search(r"\d,\d", text) and re.search(r"\s", text)):
        mixed = next((word for word in text.split() if "," in word), text)
        raise ArgumentTypeError(
            f"{mixed[:40]!r} may be one number or several, or a table; write decimals with a "
            "point, and separate all numbers alike"
        )
    return found


def ids(text: str) -> list[int]:
    try:
        return [int(word) for word in words(text)]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a list of token ids, as in 7,8,9") from None


def bias(text: str) -> tuple[int, float]:
    if not (pair := re.fullmatch(r"\s*(\d+)\s*[=:](.+)", text)):
        raise ArgumentTypeError(f"{text!r} is not ID=NUMBER, as in 42=-1.5")
    return int(pair[1]), number(pair[2])


def sequence_bias(text: str) -> tuple[list[int], float]:
    if not (pair := re.fullmatch(r"([^=:]*\d[^=:]*)[=:](.+)", text)):
        raise ArgumentTypeError(f"{text!r} is not IDS=NUMBER, as in 7,8=-1.5")
    return ids(pair[1]), number(pair[2])


def count(greatest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not 1 <= int(text) <= greatest:
            raise ArgumentTypeError(f"{text!r} is not a whole number from 1 to {greatest}")
        return int(text)

    return parse
