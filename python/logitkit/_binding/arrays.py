"""Python's arrays as the library's pointers. Everything that C trusts is checked here."""

import sys
from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike, NDArray

from logitkit._core import ffi, lib

from .errors import ArgumentError, Error, listed
from .library import MAX_HISTORY, MAX_VOCAB

Array: TypeAlias = ArrayLike
"""A NumPy array, a CPU torch tensor, or anything else that NumPy can read."""

Bitmasks: TypeAlias = Array | Sequence[Array | None] | None
Floats: TypeAlias = NDArray[np.float32]
Ids: TypeAlias = NDArray[np.int32]

Row: TypeAlias = list[tuple[Any, ...]]
"""An lk_row's fields, which keep its arrays alive. cffi takes this for a pointer to one, and builds
the struct on the stack, in half the time that allocating it would take."""

# `from_buffer(FLOAT, array)` points into a contiguous array, and keeps it alive.
from_buffer = ffi.from_buffer
FLOAT, DOUBLE = ffi.typeof("float[]"), ffi.typeof("double[]")
INT32, UINT32 = ffi.typeof("int32_t[]"), ffi.typeof("uint32_t[]")
SIZE = ffi.typeof("size_t[]")

_IN_PLACE = {np.dtype(np.float32): lib.LK_F32, np.dtype(np.float16): lib.LK_F16}
_FLOAT32 = np.dtype(np.float32)
_WORDS = (np.dtype(np.int32), np.dtype(np.uint32))
_NOTHING = np.empty(0, np.int32)


class Source:
    """A row that is no array. Kernels see it through `__array__`."""

    def _open(self, vocab: int) -> "OpenRow":
        """For the steps of a sampler with this vocabulary."""
        raise NotImplementedError

    def _fault(self, vocab: int) -> str:
        """Why a step would refuse it, if it would."""
        return ""


class OpenRow(list[tuple[Any, ...]]):
    """A Row that a Source has lent to one call. Closing it afterwards is only a courtesy."""

    __slots__ = ("close", "source")

    def __init__(
        self, source: Source, fields: tuple[Any, ...], close: Callable[[], object] = tuple
    ) -> None:
        self.append(fields)
        self.source, self.close = source, close  # they keep alive what the fields point to


Logits: TypeAlias = Array | Source


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")  # whoever has a tensor has imported it
    return torch is not None and isinstance(value, torch.Tensor)


def _tensor_view(tensor: Any, name: str) -> tuple[NDArray[Any], bool]:
    """NumPy has no bfloat16, so that comes as 16-bit integers, and True."""
    torch = sys.modules["torch"]
    if not tensor.is_cpu:
        raise TypeError(f"{name} is on the device {tensor.device}; pass {name}.cpu()")
    tensor = (tensor.detach() if tensor.requires_grad else tensor).resolve_neg()
    bfloat16 = tensor.dtype is torch.bfloat16
    try:
        return (tensor.view(torch.int16) if bfloat16 else tensor).numpy(), bfloat16
    except (TypeError, RuntimeError) as error:
        advice = "pass a dense tensor of an ordinary type"
        raise TypeError(
            f"cannot read {name} ({tensor.dtype}, {tensor.layout}); {advice}"
        ) from error


def _view(value: Any, name: str) -> tuple[NDArray[Any], bool]:
    """Any array as NumPy's, in the same memory, and whether it holds the bits of bfloat16."""
    if type(value) is ndarray and value.dtype.kind != "V":
        return value, False
    if is_tensor(value):
        return _tensor_view(value, name)
    if hasattr(value, "filled"):
        raise TypeError(f"{name} is a masked array; pass {name}.filled(...)")
    try:
        array = np.asarray(value)
    except Error:
        raise
    except ValueError as error:
        raise ArgumentError(f"{name} is not a rectangular array of numbers") from error
    except (TypeError, RuntimeError):
        if not isinstance(value, list | tuple):
            raise
        # NumPy cannot read tensors of bfloat16, or with a gradient, inside a list.
        return _view([widened(each, name) for each in value], name)
    if array.dtype.kind == "V" and array.dtype.name == "bfloat16":
        return array.view(np.int16), True
    return array, False


def _from_bfloat16(bits: NDArray[Any]) -> Floats:
    return np.asarray(bits.astype(np.int32) << 16).view(np.float32)


def widened(value: Any, name: str) -> NDArray[Any]:
    """Any array as NumPy's, with bfloat16 as float32."""
    array, bfloat16 = _view(value, name)
    return _from_bfloat16(array) if bfloat16 else array


def _with_axes(array: NDArray[Any], axes: int, name: str) -> NDArray[Any]:
    """Drops leading axes of length 1, as a model gives for a batch of one."""
    if array.ndim == axes:
        return array
    shape = array.shape
    while array.ndim > axes and len(array) == 1:
        array = array[0]
    if array.ndim != axes:
        wanted = "one row" if axes == 1 else "a matrix"
        advice = "; index it, as in [0, -1] or [:, -1]" if array.ndim > axes else ""
        raise ArgumentError(f"{name} must be {wanted}, but has the shape {shape}{advice}")
    return array


def _narrowed(array: NDArray[Any], name: str) -> Floats:
    try:
        with np.errstate(over="raise", under="ignore", invalid="ignore"):
            return array.astype(np.float32, order="C")
    except FloatingPointError:
        raise ArgumentError(f"{name} holds a number too large for float32") from None


def floats(value: Any, name: str, axes: int) -> tuple[NDArray[Any], int]:
    """An aligned array of a type that the library reads, with that type's lk_dtype."""
    array, bfloat16 = _view(value, name)
    # An array of integers is more likely to be token ids, or raw bits, than logits.
    typed = array.dtype.kind in "iu" and isinstance(value, list | tuple)
    if not (array.dtype.kind == "f" or bfloat16 or typed):
        found = array.dtype if hasattr(value, "dtype") else type(value).__name__
        raise TypeError(f"{name} must be an array of floats, not of {found}; convert it to float32")
    array = _with_axes(array, axes, name)
    if array.shape[-1] > MAX_VOCAB:
        raise ArgumentError(f"{name} has {array.shape[-1]} numbers in a row; at most {MAX_VOCAB}")
    dtype = lib.LK_BF16 if bfloat16 else _IN_PLACE.get(array.dtype)
    if dtype is None:
        return _narrowed(array, name), lib.LK_F32
    return (array if array.flags.aligned else array.copy()), dtype


def uncopied_matrix(value: Any, name: str) -> tuple[NDArray[Any], bool]:
    """A matrix of floats where it is, in any layout, and whether it holds the bits of bfloat16."""
    if isinstance(value, list | tuple):  # which has no such memory
        return floats(value, name, 2)[0], False
    array, bfloat16 = _view(value, name)
    if not (bfloat16 or (array.dtype.kind == "f" and array.itemsize <= 8)):
        raise TypeError(f"{name} must be an array of floats, not of {array.dtype}; use float32")
    return _with_axes(array, 2, name), bfloat16


def as_float32(array: NDArray[Any], dtype: int) -> Floats:
    """A copy of what `floats` gave."""
    return _from_bfloat16(array) if dtype == lib.LK_BF16 else array.astype(np.float32)


def float32s(value: Any, name: str) -> Floats:
    """A copy of a short list of numbers."""
    return as_float32(*floats(value, name, 1))


def float32s_in_place(value: Any, name: str) -> Floats:
    """For an array whose later changes must be seen, so that a copy will not do."""
    array = _with_axes(_view(value, name)[0], 1, name)
    if array.dtype != _FLOAT32 or not (array.flags.c_contiguous and array.flags.aligned):
        raise TypeError(f"{name} is read in place, so it must be a contiguous array of float32")
    return array


def integers(value: Any, name: str, least: int, greatest: int) -> NDArray[Any]:
    """A list of integers in a range, or one alone, as a flat array."""
    if type(value) is not ndarray and isinstance(value, Set | Iterator):
        value = list(value)
    if isinstance(value, range) and len(value[: MAX_HISTORY + 1]) > MAX_HISTORY:
        raise ArgumentError(f"{name} has more than {MAX_HISTORY} entries")
    array, bfloat16 = _view(value, name)
    if array.size == 0 and array.dtype.kind in "iuf":
        return _NOTHING
    if bfloat16 or array.dtype.kind not in "iu":
        advice = "; tokenize text first" if array.dtype.kind in "SU" else ""
        raise TypeError(f"{name} must be integers from {least} to {greatest}{advice}")
    array = _with_axes(array, 1, name) if array.ndim else array.reshape(1)
    if len(array) > MAX_HISTORY:
        raise ArgumentError(f"{name} has more than {MAX_HISTORY} entries")
    for extreme in (array.item(array.argmin()), array.item(array.argmax())):  # quicker than min()
        if not least <= extreme <= greatest:
            raise ArgumentError(f"{name} must be from {least} to {greatest}, not {extreme}")
    return array


def token_ids(value: Any, name: str, vocab: int | None = None) -> Ids:
    """A copy, so that no other thread can change an id once it is checked.

    Without `vocab`, any int32 passes: padding and placeholders are allowed.
    """
    least, greatest = (-(2**31), 2**31 - 1) if vocab is None else (0, vocab - 1)
    return integers(value, name, least, greatest).astype(np.int32)


def _flags_tokens(array: NDArray[Any], count: int, vocab: int) -> bool:
    """Whether integers are a 0 or 1 for each token. Read as words, they would quietly allow only
    tokens 0, 32, 64 and so on. A grammar may allow just token 32, so the length must tell."""
    n = len(array)
    one_each, long, short = n in (count, vocab), n > 2 * ((count + 31) // 32), 64 * n < vocab
    if not (one_each or long or short) or n < 2 or array.min() < 0 or array.max() > 1:
        return False
    # Both readings agree on token 0. A short bitmask that allows one token is likely enough.
    return one_each or bool(array[1:].any() if long else array.sum() > 1)


def bitmask_words(value: Any, count: int, vocab: int, name: str = "bitmask") -> NDArray[Any]:
    """32-bit words as xgrammar and llguidance write them, or one boolean for each token."""
    array: NDArray[Any] = value
    if type(array) is not ndarray or array.ndim != 1:
        array = _with_axes(_view(value, name)[0], 1, name)
    if array.dtype in _WORDS:
        if _flags_tokens(array, count, vocab):
            raise TypeError(f"{name} has a 0 or 1 for each token, not packed words; pass booleans")
        return array if array.flags.carray else array.copy()
    if array.dtype.kind != "b":
        raise TypeError(
            f"{name} must be an array of int32 or uint32 words, or of a boolean for each token, "
            f"not of {array.dtype}"
        )
    octets = np.packbits(array, bitorder="little")
    return np.pad(octets, (0, -len(octets) % 4)).view("<u4").astype(np.uint32)


def each_bitmask(bitmasks: Any, rows: int) -> list[Any]:
    """One bitmask, or None, for each row."""
    if bitmasks is None:
        return [None] * rows
    if getattr(bitmasks, "ndim", None) == 1 and bitmasks.dtype != object:
        raise ArgumentError(f"each row needs a bitmask; to share one, pass [bitmask] * {rows}")
    masks = listed("bitmasks", bitmasks, "bitmasks")
    if len(masks) != rows:
        raise ArgumentError(f"there are {rows} rows, but {len(masks)} bitmasks")
    return masks


def read_row(logits: Any, bitmask: Any = None, name: str = "logits", vocab: int = 0) -> Row:
    """`vocab` is that of the sampler that will read the row, if there is one."""
    # This runs for every token, so the usual case makes no call that it can avoid.
    if (
        type(logits) is not ndarray
        or logits.ndim != 1
        or (dtype := _IN_PLACE.get(logits.dtype)) is None
        or not logits.flags.carray
        or len(logits) > MAX_VOCAB
    ):
        if vocab and isinstance(logits, Source):
            return _opened(logits, bitmask, vocab)
        logits, dtype = floats(logits, name, 1)
        logits = np.ascontiguousarray(logits)
    if bitmask is None:
        return [(from_buffer(logits), len(logits), dtype)]
    words = bitmask_words(bitmask, len(logits), vocab or len(logits))
    return [(from_buffer(logits), len(logits), dtype, from_buffer(UINT32, words), len(words))]


def _opened(source: Source, bitmask: Any, vocab: int) -> Row:
    row = source._open(vocab)
    if bitmask is not None:
        words = bitmask_words(bitmask, count_of(row), vocab)
        row[0] += (from_buffer(UINT32, words), len(words))
    return row


def count_of(row: Row) -> int:
    return int(row[0][1])


def fault_of(row: Row, vocab: int) -> str:
    """Why a step refused a row, if the row is the reason."""
    if count_of(row) < vocab:
        return too_short(count_of(row), vocab)
    return row.source._fault(vocab) if type(row) is OpenRow else ""


def too_short(count: int, vocab: int) -> str:
    return f"a row of {count} logits is shorter than the vocab of {vocab}" if count < vocab else ""


def close(*rows: Row) -> None:
    for row in rows:
        if type(row) is OpenRow:
            row.close()


def output_for(out: Any, *rows: Row) -> Floats:
    """Where a kernel writes a float for each token of its rows: a new array, or the caller's."""
    count = rows[0][0][1]
    if out is None:
        return np.empty(count, _FLOAT32)
    array = out
    if type(out) is not ndarray:
        array = _view(out, "out")[0] if isinstance(out, ndarray) or is_tensor(out) else None
    if array is None or array.dtype != _FLOAT32 or not array.flags.carray:
        raise TypeError("out must be a contiguous, writable array of float32")
    array = _with_axes(array, 1, "out")
    if len(array) != count:
        raise ArgumentError(f"out must hold {count} floats, not {len(array)}")
    written = from_buffer(array)
    for [(logits, _, dtype, *mask)] in rows:
        in_place = logits == written and dtype == lib.LK_F32
        if (_overlap(written, logits) and not in_place) or (mask and _overlap(written, mask[0])):
            raise ArgumentError("out may be the very array of an input, but not overlap one")
    return array


def _overlap(a: Any, b: Any) -> bool:
    return bool(a < b + len(b) and b < a + len(a))


class Rows:
    """An array of lk_row in `c`, from a matrix or a list of rows."""

    def __init__(self, logits: Any, bitmasks: Any, name: str, vocab: int = 0) -> None:
        if hasattr(logits, "ndim"):
            while logits.ndim > 2 and len(logits) == 1:
                logits = logits[0]
            if logits.ndim != 2:
                shape = tuple(logits.shape)
                raise ArgumentError(f"{name} must be a matrix, but has the shape {shape}")
        logits = listed(name, logits, "rows")
        masks = each_bitmask(bitmasks, len(logits))
        self.each = [
            read_row(row, mask, name, vocab) for row, mask in zip(logits, masks, strict=True)
        ]
        self._vocab = vocab
        self.c = ffi.new("lk_row[]", [row[0] for row in self.each])

    def fault(self) -> str:
        return next(filter(None, (fault_of(row, self._vocab) for row in self.each)), "")


class Matrix:
    """Rows at a fixed stride, read in place if each is contiguous and they go forwards."""

    def __init__(self, value: Any, name: str, overlapping: bool = True) -> None:
        array, self.dtype = floats(value, name, 2)
        least_stride = 0 if overlapping else array.shape[1] * array.itemsize
        if array.strides[1] != array.itemsize or array.strides[0] < least_stride:
            array = np.ascontiguousarray(array)
        self.array = array
        self.rows, self.columns = array.shape
        self.stride = array.strides[0] // array.itemsize if self.rows > 1 else self.columns
        self.start = ffi.cast("void *", array.__array_interface__["data"][0])
