"""A Head's weights, which are read where they are, whatever their type and layout."""

import warnings
import weakref
from typing import Any

import numpy as np

from logitkit._core import ffi, lib

from .._binding.arrays import FLOAT, Array, float32s, from_buffer, is_tensor, uncopied_matrix
from .._binding.borrowed import Borrowed
from .._binding.errors import ArgumentError, Error, whole
from .._binding.library import MAX_VOCAB

CHANGED = "the weights have changed since this Head was made; make a new one"
_USES_A_CHECK = 2048  # as long as the library takes to check every row that it can read itself


def sized(struct: str, **fields: Any) -> Any:
    return ffi.new(f"{struct} *", {"size": ffi.sizeof(struct), **fields})


class Weights:
    """An lk_head_weights in `c`, and in `scorer` what a query's options need for it."""

    def __init__(self, weights: Array, bias: Array | None) -> None:
        array, bfloat16 = uncopied_matrix(weights, "weights")
        self.vocab = whole("the number of rows of weights", len(array), 1, MAX_VOCAB)
        self.width = whole("the width of weights", array.shape[1], 1, lib.LK_HEAD_MAX_WIDTH)
        self._bias = None if bias is None else float32s(bias, "bias")
        if self._bias is not None and len(self._bias) != self.vocab:
            raise ArgumentError(
                f"weights has {self.vocab} rows, but bias {len(self._bias)} numbers"
            )
        self._borrowed = Borrowed(array, "weights of a Head")
        self._tensor, self._bias_tensor = _Watched(weights), _Watched(bias)
        self._array = weights if isinstance(weights, np.ndarray) else None

        self._biases = ffi.NULL if self._bias is None else from_buffer(FLOAT, self._bias)
        self.c = sized("lk_head_weights", vocab=self.vocab, width=self.width, bias=self._biases)
        start = ffi.cast("void *", array.__array_interface__["data"][0])
        size, (row_step, column_step) = array.itemsize, array.strides
        dtype = lib.LK_BF16 if bfloat16 else lib.LK_F16 if size == 2 else lib.LK_F32
        stride, odd = divmod(row_step, size) if self.vocab > 1 else (self.width, 0)
        in_rows = (column_step == size or self.width == 1) and stride >= self.width and not odd
        self.scorer, self._uses = ffi.NULL, 0
        if in_rows and size <= 4 and array.dtype.isnative:
            self.c.values, self.c.dtype, self.c.stride = start, dtype, stride
        else:
            warnings.warn(
                "these weights are not rows of float32, float16 or bfloat16, so a Head reads them "
                "slowly; pass np.ascontiguousarray(weights, np.float32) or weights.contiguous()",
                stacklevel=4,
            )
            layout = row_step, column_step, self.width, size, dtype, not array.dtype.isnative
            self.scorer = ffi.new("strided_weights *", (start, self._biases, *layout))
            self.c.read_row, self.c.context = ffi.addressof(lib, "read_strided"), self.scorer

    def protect(self) -> None:
        """Makes NumPy refuse writes, for as long as this object lives."""
        if self._array is not None:
            self._borrowed.protect(self._array)

    def writes(self) -> int:
        """Call this before each use. PyTorch counts the writes to a tensor, but for those through
        `.data` or NumPy. A count that has moved may still leave the values as they were."""
        self._borrowed.check()
        if self._tensor.is_reassigned():
            raise Error(CHANGED)
        if (bias := self._bias_tensor.if_touched()) is not None:
            if not np.array_equal(float32s(bias, "bias"), self._bias):  # type: ignore[arg-type]
                raise Error(CHANGED)
            self._bias_tensor = _Watched(bias)
        # The library cannot watch weights that it sees only through a scorer, so suspect a write.
        self._uses += bool(self.scorer)
        return self._tensor.writes() + self._uses // _USES_A_CHECK


class _Watched:
    """What PyTorch tells of a tensor's changes. Of any other array it tells nothing."""

    def __init__(self, value: Any) -> None:
        self._tensor: Any = weakref.ref(value) if is_tensor(value) else lambda: None
        self._address = value.data_ptr() if is_tensor(value) else None
        # A view shares its tensor's count, and an inference tensor has none.
        self._counted = value.detach() if is_tensor(value) and not value.is_inference() else None
        self._first_count = self.writes()

    def writes(self) -> int:
        return 0 if self._counted is None else int(self._counted._version)

    def is_reassigned(self) -> bool:
        """As by `model.half()`, which gives each parameter other memory."""
        return (tensor := self._tensor()) is not None and tensor.data_ptr() != self._address

    def if_touched(self) -> Any:
        return (
            self._tensor() if self.is_reassigned() or self.writes() != self._first_count else None
        )
