"""Text for a terminal. What a model or a user wrote can never act on it."""

import itertools
import re
import shutil
import unicodedata
from collections.abc import Container, Mapping, Sequence
from typing import Any

# Python calls these printable, yet they show nothing: Unicode's default ignorable letters and
# marks (fillers, joiners, variation selectors), and the blank Braille and musical signs.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U00016fe4\U0001d159\U000e0100-\U000e01ef]"
)


def escaped(text: str) -> str:
    """With control, invisible and direction-changing characters spelt as in Python."""
    return "".join(
        each if each.isprintable() and not _BLANK.match(each) else ascii(each)[1:-1]
        for each in text
    )


def quoted(text: str) -> str:
    """In quotes, so that a token's spaces show."""
    return '"' + escaped(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def label(token: Mapping[str, Any]) -> str:
    return str(token["id"]) if token["text"] is None else quoted(token["text"])


def percent(share: float) -> str:
    if 0 < share < 0.0005:
        return "<0.1%"
    return "100%" if share == 1 else f"{share:.1%}"


def keywords(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={_spelt(value)}" for name, value in settings.items()) or "defaults"


def _spelt(value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{key}:{_spelt(each)}" for key, each in value.items())
    if isinstance(value, tuple | list):
        parts = [f"[{_spelt(each)}]" if isinstance(each, tuple) else str(each) for each in value]
        return ",".join(parts if len(parts) < 10 else [*parts[:8], "..."])
    return str(int(value) if isinstance(value, bool) else value).removesuffix(".0")


def terminal_width() -> int:
    return shutil.get_terminal_size((100, 24)).columns


def width(text: str) -> int:
    """In a terminal's columns."""
    return sum(
        2 if unicodedata.east_asian_width(each) in "WF" else 1
        for each in text
        if unicodedata.category(each) not in ("Mn", "Me")
    )


def wrapped(text: str, columns: int) -> list[str]:
    """Unlike textwrap, this counts a wide character as two columns."""
    lines = [""]
    for word in text.split(" "):
        if lines[-1] and width(lines[-1] + word) > columns:
            lines.append("")
        for character in word:
            if width(lines[-1] + character) > columns:
                lines.append("")
            lines[-1] += character
        lines[-1] += " "
    return [line.rstrip(" ") for line in lines]


def table(rows: Sequence[Sequence[str]], left: Container[int] = ()) -> str:
    """Columns are aligned to the right, unless their index is in `left`."""
    widths = [max(map(width, column)) for column in itertools.zip_longest(*rows, fillvalue="")]

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - width(cell))
        return cell + padding if index in left else padding + cell

    return "\n".join("  ".join(itertools.starmap(padded, enumerate(row))).rstrip() for row in rows)
