"""A row of logits from text: a list, or a table as spreadsheets, pandas, NumPy and R save one.

Text that can be read in two ways is refused, with the way to settle it.
"""

import csv
import io
import json
import re
from collections.abc import Sequence

from .. import ArgumentError
from .._binding.require import unknown
from . import values
from .files import row_index

_LOGITS = re.compile(r"(?i).*logit.*|(score|value|log_?prob)s?|x|0")  # R's x, and pandas' 0
_IDS = re.compile(r"(?i)(token[ _-]?)?(ids?|index|idx)")
# The names of a column that may hold the ids, from the surest. An index is often a line's number.
_ID_NAMES = (
    r"(token|vocab|input)[ _-]?(ids?|index|idx)",
    "ids?",
    "tok.*|class|label",
    "index|idx|",
)
_DECIMAL_COMMA = re.compile(r"[-+\N{MINUS SIGN}]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+\N{MINUS SIGN}]?[1-9]\d{0,2},\d{3}")
_COMMA_ADVICE = "if the commas are decimal points, add a first line that says logit"


def decoded(data: bytes) -> str:
    """Numbers are ASCII, so a label in an 8-bit encoding can be lost without harm."""
    text = data.decode(json.detect_encoding(data), errors="replace")
    if "\0" in text:
        raise ArgumentError("it is neither text nor named as a file of arrays; see --help")
    return text


def logits_in(text: str, row: int | None, key: str | None) -> list[float]:
    text = re.sub(r"\r\n?", "\n", text)
    text = re.sub(r"\A(sep=.\n)?(\s*# .*)*", "", text)  # Excel's hint, and numpy.savetxt's header
    if _is_list(text.strip()) and row is None and key is None:
        return values.numbers(text)
    lines = _lines(text)
    header = lines.pop(0) if lines and _is_header(lines) else []
    if not lines:
        raise ArgumentError("it has no line of numbers")
    width = len(header or lines[0])
    if odd := next((line for line in lines if len(line) != width), None):
        raise ArgumentError(
            f"one line has {width} cells, but {odd[:4]} has {len(odd)}; if this is one list, "
            f"put it in [brackets], and {_COMMA_ADVICE}"
        )
    by_column = any(_LOGITS.fullmatch(x) or _IDS.fullmatch(x) for x in header if x != "0")
    if key is None and (row is not None or (len(lines) == 1 and not by_column)):
        return _row(header, lines, row or 0)
    if key is None and len(lines) == 1 < width and not any(map(_IDS.fullmatch, header)):
        raise ArgumentError(f"its header {header[:8]} may name tokens; give --row 0 or --column")
    if row is not None:
        raise ArgumentError("give a table --row or --column, not both")
    return _column(header, list(zip(*lines, strict=True)), key)


def _is_list(text: str) -> bool:
    """In brackets it may run over several lines, as NumPy prints it."""
    if text.startswith(("[", "(")) and text.endswith(("]", ")")):
        return True
    has_decimal_commas = re.search(r"[;\t]", text) and re.search(r"\d,\d", text)
    return not (has_decimal_commas or re.search(r'["\n|]', text))


def _lines(text: str) -> list[list[str]]:
    """Without empty lines and trailing separators. The first line shows the separator."""
    first = re.sub(r'"[^"]*"', '""', text).lstrip(" \n").partition("\n")[0]
    separator = next((each for each in "\t;|," if each in first), " ")
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        lines = [[_unquoted(cell, separator) for cell in line] for line in reader]
    except csv.Error as error:
        raise ArgumentError(f"line {reader.line_num} is not quoted rightly: {error}") from error
    if separator == " " and re.search(r'(?m)^""$', text):  # pandas' NaN, in a single column
        raise ArgumentError("a line holds an empty cell; write a missing logit as -inf")
    lines = [line for line in lines if "".join(line).strip(",; ")]
    for line in lines:  # within the first line's width, a comma or a space is a token's text
        while len(line) > (0 if line is lines[0] else len(lines[0])) and not line[-1].strip(",; "):
            line.pop()
    return lines


def _unquoted(cell: str, separator: str) -> str:
    """A token that is a quote, and was saved as it is, takes in the lines up to the next one."""
    if "\n" in cell and separator in cell and re.search(r"\d", cell):
        raise ArgumentError(f'the cell {cell[:20]!r} is not quoted rightly; write a " as """"')
    return cell.strip()


def _is_number(cell: str) -> bool:
    return re.match(r"(?i)[-+\N{MINUS SIGN}]?([.,]?\d|(inf|infinity|nan)$)", cell) is not None


def _counts(cells: Sequence[str], start: int = 0) -> bool:
    return all(cell == str(index) for index, cell in enumerate(cells, start))


def _is_header(lines: list[list[str]]) -> bool:
    """Words, or the numbers from 0 that pandas gives to columns with no name."""
    first = lines[0]
    if not any(map(_is_number, first)):
        return True
    if len(lines) == 1:
        return False
    if first[0] == "" or _IDS.fullmatch(first[0]):
        return _counts(first[1:])
    numbered = _counts(first) and not any(cell.lstrip("-").isdecimal() for cell in lines[1])
    if numbered and len(first) == 1 and not any(x[0].lstrip("-").isdecimal() for x in lines[1:]):
        raise ArgumentError(
            "its first line, 0, may be a logit or a header; write 0.0, or else logit"
        )
    return numbered and len(first) > 1


def _row(header: list[str], lines: list[list[str]], row: int) -> list[float]:
    cells = lines[row_index(row, len(lines))]
    if header and (header[0] == "" or _IDS.fullmatch(header[0])):
        return _numbers(cells[1:])
    if len(lines) > 1 and _counts([line[0] for line in lines]) and "." in "".join(cells):
        raise ArgumentError("its first column may be logits or line numbers; head it with id")
    return _numbers(cells)


def _column(header: list[str], columns: list[tuple[str, ...]], key: str | None) -> list[float]:
    names = header or [str(index) for index in range(len(columns))]
    ids = _id_column(header, columns)
    if key is not None:
        if key not in names:
            raise ArgumentError(unknown("column", key, names))
        found = [index for index, name in enumerate(names) if name == key]
    elif header:
        found = [index for index, name in enumerate(names) if _LOGITS.fullmatch(name)]
        if "1" in names:  # pandas' numbers for the columns of a matrix
            found = []
    else:
        found = [i for i, cells in enumerate(columns) if i != ids and not _is_labels(cells)]
        joined = map(",".join, zip(*columns, strict=True))
        if len(columns) == 2 and all(map(_DECIMAL_COMMA.fullmatch, joined)):
            found = []  # "0,5" and "1,4" are not surely ids with their logits
    if len(found) != 1:
        raise ArgumentError(
            f"it is a table of {len(columns[0])} lines with the columns {names[:8]}; choose the "
            f"logits with --column or --row{'' if header else ', or ' + _COMMA_ADVICE}"
        )
    if ids is None or (names[ids].lower() in ("", "index", "idx") and _counts(columns[ids])):
        _refuse_unnamed_ids(names, columns, found[0])
    logits = _numbers(columns[found[0]])
    return logits if ids in (None, found[0]) else _by_id(logits, _numbers(columns[ids or 0]))


def _is_labels(cells: Sequence[str]) -> bool:
    """Some tokens are numbers, but most are not."""
    return 2 * sum(map(_is_number, cells)) < len(cells)


def _id_column(header: list[str], columns: list[tuple[str, ...]]) -> int | None:
    """The one so named, or else one of distinct whole numbers that could be taken for it."""
    names = [name.lower() for name in header] or [""] * len(columns)
    for pattern in _ID_NAMES:
        for index, (name, cells) in enumerate(zip(names, columns, strict=True)):
            is_from_r = name == "" and header and _counts(cells, 1)  # R numbers the lines from 1
            if not re.fullmatch(pattern, name) or is_from_r:
                continue
            if _IDS.fullmatch(name) or (len(columns) > 1 and _are_ids(cells)):
                return index
    return None


def _refuse_unnamed_ids(names: list[str], columns: list[tuple[str, ...]], logits: int) -> None:
    """For a table that would be read in the order of its lines, which may be that of rank."""
    for index, (name, cells) in enumerate(zip(names, columns, strict=True)):
        is_shuffled = not _counts(cells) and set(cells) == set(map(str, range(len(cells))))
        if is_shuffled and index != logits and "rank" not in name.lower():
            raise ArgumentError(f"its column {name!r} may hold the ids; head it with token_id")


def _are_ids(cells: Sequence[str]) -> bool:
    whole = all(re.fullmatch(r"\d+(\.0*)?|\d\.\d+e\+\d+", cell) for cell in cells)
    numbers = set(map(float, cells)) if whole else set()
    return len(numbers) == len(cells) and all(number.is_integer() for number in numbers)


def _by_id(logits: list[float], ids: list[float]) -> list[float]:
    by_id = dict(zip(ids, logits, strict=True))
    if (missing := next((i for i in range(len(ids)) if i not in by_id), None)) is not None:
        raise ArgumentError(
            f"its column of ids lacks {missing}, and must hold each id from 0 once; "
            "if each line is a row of logits, choose one with --row"
        )
    return [by_id[token] for token in range(len(ids))]


def _numbers(cells: Sequence[str]) -> list[float]:
    """A comma inside a cell is a decimal point, unless it may as well mark thousands."""
    commas = [cell for cell in cells if _DECIMAL_COMMA.fullmatch(cell)]
    if commas and (all(map(_THOUSANDS.fullmatch, commas)) or "." in "".join(cells)):
        raise ArgumentError(f"the comma in {commas[0]!r} is unclear; write decimals with a point")
    if "" in cells:
        raise ArgumentError("a cell is empty; write a missing logit as -inf")
    return [values.number(cell.replace(",", ".") if commas else cell) for cell in cells]
