"""Rows of logits, with their bitmasks, as the library's lk_row."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from . import require
from .arrays import C_DTYPES, Array, Floats, floats, is_tensor, view, with_axes
from .c import address, ffi, lib
from .errors import ArgumentError
from .library import MAX_VOCAB

Row: TypeAlias = list[tuple[Any, ...]]
"""[(logits, count, dtype, allowed, allowed_words)], whose items keep their arrays alive. cffi takes
this for an `lk_row *`, and builds the struct on the stack, in half the time of an allocation."""

_FLOAT32, _WORD_TYPES = np.dtype(np.float32), (np.dtype(np.int32), np.dtype(np.uint32))
_WORDS = ffi.typeof("uint32_t[]")
_from_buffer = ffi.from_buffer


class RowObject:
    """A SparseRow or a HeadRow. Samplers read it through `_open`, and kernels as an array."""

    def _open(self, vocab: int) -> "OpenRow":
        raise NotImplementedError

    def _fault(self, vocab: int) -> str:
        """Why a sampler of this vocabulary would refuse it, if it would."""
        return ""


class OpenRow(list[tuple[Any, ...]]):
    """The Row of a RowObject, for one call. `close` afterwards lets its memory be used again."""

    __slots__ = ("close", "owner")

    def __init__(self, owner: RowObject, fields: Any, close: Callable[[], object] = tuple) -> None:
        self.append(fields)
        self.owner, self.close = owner, close  # they keep alive what the fields point to


Logits: TypeAlias = Array | RowObject
SeveralRows: TypeAlias = Array | Sequence[Logits | None]
Bitmasks: TypeAlias = Array | Sequence[Array | None] | None


def _has_a_flag_for_each_token(array: NDArray[Any], count: int, vocab: int) -> bool:
    """Whether this looks like one 0 or 1 per token, and not like packed words.

    Read as words, it would quietly allow only tokens 0, 32, 64 and so on. But a grammar that allows
    only token 32 writes 0s and 1s too, so the length must decide.
    """
    n = len(array)
    one_each, long, short = n in (count, vocab), n > 2 * ((count + 31) // 32), 64 * n < vocab
    if not (one_each or long or short) or n < 2 or array.min() < 0 or array.max() > 1:
        return False
    # Both readings agree on token 0. A short bitmask that allows one token is likely enough.
    return one_each or bool(array[1:].any() if long else array.sum() > 1)


def bitmask_words(value: Any, count: int, vocab: int) -> NDArray[Any]:
    """From 32-bit words as xgrammar and llguidance write them, or from a boolean for each token."""
    array: NDArray[Any] = value
    if type(array) is not ndarray or array.ndim != 1:
        array = with_axes(view(value, "bitmask")[0], 1, "bitmask")
    if array.dtype in _WORD_TYPES:
        if _has_a_flag_for_each_token(array, count, vocab):
            raise TypeError("bitmask has a 0 or 1 for each token, not packed words; pass booleans")
        return array if array.flags.carray else array.copy()
    if array.dtype.kind != "b":
        wanted = "an array of int32 or uint32 words, or of a boolean for each token"
        raise TypeError(f"bitmask must be {wanted}, not of {array.dtype}")
    octets = np.packbits(array, bitorder="little")
    return np.pad(octets, (0, -len(octets) % 4)).view("<u4").astype(np.uint32)


def each_bitmask(bitmasks: Any, rows: int) -> list[Any]:
    """One bitmask, or None, for each row."""
    if bitmasks is None:
        return [None] * rows
    if getattr(bitmasks, "ndim", None) == 1 and bitmasks.dtype != object:
        raise ArgumentError(f"each row needs a bitmask; to share one, pass [bitmask] * {rows}")
    masks = require.list_of("bitmasks", "bitmasks", bitmasks)
    require.as_many(rows, "rows", len(masks), "bitmasks")
    return masks


def masked(row: Row, bitmask: Any, count: int, vocab: int) -> Row:
    """Adds a bitmask, if there is one, to a row that has none."""
    if bitmask is not None:
        words = bitmask_words(bitmask, count, vocab or count)
        row[0] += (_from_buffer(_WORDS, words), len(words))
    return row


def dense_row(logits: NDArray[Any], dtype: int, bitmask: Any, vocab: int) -> Row:
    """For one row of what `floats` gave."""
    row: Row = [(_from_buffer(logits), len(logits), dtype)]
    return row if bitmask is None else masked(row, bitmask, len(logits), vocab)


def read_row(logits: Any, bitmask: Any = None, name: str = "logits", vocab: int = 0) -> Row:
    """`vocab` is that of the sampler that will read the row, or 0 for a kernel."""
    # This runs for every token, so the usual case makes no call that it can avoid.
    if (
        type(logits) is not ndarray
        or logits.ndim != 1
        or (dtype := C_DTYPES.get(logits.dtype)) is None
        or not logits.flags.carray
        or len(logits) > MAX_VOCAB
    ):
        if vocab and isinstance(logits, RowObject):
            opened = logits._open(vocab)
            return opened if bitmask is None else masked(opened, bitmask, count_of(opened), vocab)
        logits, dtype = floats(logits, name, 1)
    row: Row = [(_from_buffer(logits), len(logits), dtype)]
    return row if bitmask is None else masked(row, bitmask, len(logits), vocab)


def read_rows(
    logits: Any, bitmasks: Any, name: str, vocab: int | Sequence[int | None] = 0
) -> list[Row]:
    """From a matrix, or a list of rows of any kinds.

    In a batch `vocab` has an entry for each row: None for an idle slot, whose row is not read.
    """
    each: Any
    if is_matrix := hasattr(logits, "ndim"):
        each, dtype = floats(logits, name, 2)
    else:
        each = require.list_of("rows", name, logits)
    vocabs = [vocab] * len(each) if isinstance(vocab, int) else vocab
    require.as_many(len(vocabs), "samplers", len(each), "rows")
    given = zip(each, each_bitmask(bitmasks, len(each)), vocabs, strict=True)
    if is_matrix:
        return [[()] if v is None else dense_row(row, dtype, mask, v) for row, mask, v in given]
    return [[()] if v is None else read_row(row, mask, name, v) for row, mask, v in given]


class Matrix(list[Row]):
    """Rows that an lk_batch takes at once, as its `fields`. Each Row here has only its count."""

    fields: dict[str, Any]
    arrays: object  # keeps alive what they point to


def read_batch(logits: Any, bitmasks: Any, vocabs: list[int | None]) -> list[Row]:
    """`read_rows`, but a Matrix where C can take one, which costs less for each row."""
    if not hasattr(logits, "ndim"):
        return read_rows(logits, bitmasks, "logits", vocabs)
    array, dtype = floats(logits, "logits", 2)
    (n, count), stride = array.shape, array.strides[0] // array.itemsize
    require.as_many(len(vocabs), "samplers", n, "rows")
    masks = each_bitmask(bitmasks, n)
    allowed: list[Any] = [ffi.NULL] * n
    for index, (mask, vocab) in enumerate(zip(masks, vocabs, strict=True)):
        if vocab and mask is not None:
            allowed[index] = _from_buffer(_WORDS, bitmask_words(mask, count, vocab))
    lengths = {len(words) for words in allowed if words is not ffi.NULL}
    if stride < count or len(lengths) > 1:  # C takes no rows that overlap, nor unequal bitmasks
        return read_rows(logits, masks, "logits", vocabs)
    matrix = Matrix([[(None, count)]] * n)
    matrix.arrays = array, allowed
    matrix.fields = {"logits": address(array), "count": count, "stride": stride, "dtype": dtype}
    if lengths:
        matrix.fields.update(allowed=ffi.new("uint32_t *[]", allowed), allowed_words=min(lengths))
    return matrix


def c_array(rows: list[Row]) -> Any:
    """An `lk_row[]`, which is valid while `rows` lives."""
    return ffi.new("lk_row[]", [row[0] for row in rows])


def count_of(row: Row) -> int:
    return int(row[0][1])


def close(*rows: Row) -> None:
    for row in rows:
        if type(row) is OpenRow:
            row.close()


def fault_in(vocab: int, *rows: Row) -> str:
    """Why a sampler refused these rows, if one of them is the reason."""
    for row in rows:
        if count_of(row) < vocab:
            return f"a row of {count_of(row)} logits is shorter than the vocab of {vocab}"
        if type(row) is OpenRow and (fault := row.owner._fault(vocab)):
            return fault
    return ""


def output_for(out: Any, *rows: Row) -> Floats:
    """Where a kernel writes a float for each token of its rows: a new array, or the caller's."""
    count = rows[0][0][1]
    if out is None:
        return np.empty(count, _FLOAT32)
    array = out
    if type(out) is not ndarray:
        array = view(out, "out")[0] if isinstance(out, ndarray) or is_tensor(out) else None
    if array is None or array.dtype != _FLOAT32 or not array.flags.carray:
        raise TypeError("out must be a contiguous, writable array of float32")
    array = array if array.ndim == 1 else with_axes(array, 1, "out")
    if len(array) != count:
        raise ArgumentError(f"out must hold {count} floats, not {len(array)}")
    written = _from_buffer(array)
    for [(logits, _, dtype, *mask)] in rows:
        in_place = logits == written and dtype == lib.LK_F32
        if (_overlap(written, logits) and not in_place) or (mask and _overlap(written, mask[0])):
            raise ArgumentError("out may be the very array of an input, but not overlap one")
    return array


def _overlap(a: Any, b: Any) -> bool:
    return bool(a < b + len(b) and b < a + len(a))
