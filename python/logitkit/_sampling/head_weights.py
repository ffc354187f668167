"""A Head's weights, which are read where they are, whatever their type and layout."""

import warnings
import weakref
from typing import Any

import numpy as np

from .._binding import c, require
from .._binding.arrays import Array, float32s, float_view, floats, is_tensor
from .._binding.borrowed import Borrowed, read_only
from .._binding.c import ffi, lib
from .._binding.errors import ArgumentError, Error
from .._binding.library import MAX_VOCAB

CHANGED = "the weights have changed since this Head was made; make a new one"
_USES_PER_CHECK = 2048  # as many steps as the library takes to check all weights that it can read


class Weights:
    """An lk_head_weights in `c`. For a layout that C cannot read, `strided` is our own scorer's."""

    def __init__(self, weights: Array, bias: Array | None) -> None:
        read = floats if isinstance(weights, list | tuple) else float_view  # a list must be copied
        array, dtype = read(weights, "weights", 2)
        (vocab, width), widest = array.shape, lib.LK_HEAD_MAX_WIDTH
        self.vocab = require.integer("the number of rows of weights", vocab, 1, MAX_VOCAB)
        self.width = require.integer("the width of weights", width, 1, widest)
        if (size := array.itemsize) > 8:
            raise TypeError(f"weights must not be of {array.dtype}; convert them to float32")
        self._bias = None if bias is None else float32s(bias, "bias")
        if self._bias is not None and (n := len(self._bias)) != self.vocab:
            raise ArgumentError(f"weights has {self.vocab} rows, but bias {n} numbers")
        self._borrowed = Borrowed(array, "weights of a Head")
        self._tensor, self._bias_tensor = _TensorWatch(weights), _TensorWatch(bias)
        self._numpy = weights if isinstance(weights, np.ndarray) else None

        start, biases = c.address(array), c.pointer(self._bias)
        self.c = c.struct("lk_head_weights", vocab=self.vocab, width=self.width, bias=biases)
        row_step, column_step = array.strides
        stride, odd_bytes = divmod(row_step, size) if self.vocab > 1 else (self.width, 0)
        in_rows = (column_step == size or width == 1) and stride >= width and not odd_bytes
        self.strided, self._uses, self.first_version = ffi.NULL, 0, self._tensor.writes()
        if in_rows and dtype is not None:
            self.c.values, self.c.dtype, self.c.stride = start, dtype, stride
            return
        warnings.warn(
            "these weights are not rows of float32, float16 or bfloat16, so a Head reads them "
            "slowly; pass np.ascontiguousarray(weights, np.float32) or weights.contiguous()",
            stacklevel=4,
        )
        dtype = dtype or (lib.LK_F16 if size == 2 else lib.LK_F32)
        layout = row_step, column_step, self.width, size, dtype, not array.dtype.isnative
        self.strided = ffi.new("strided_weights *", (start, biases, *layout))
        self.c.read_row, self.c.context = ffi.addressof(lib, "read_strided"), self.strided

    def protect(self) -> None:
        """Makes NumPy refuse writes, for as long as this object lives."""
        self._write_locks = read_only(self._numpy)

    def version(self) -> int:
        """A number that changes when the weights may have. Call this before each use.

        It misses writes through `.data` or NumPy, which the library finds by checking some rows at
        each step. It cannot check those behind our scorer, so there the number changes regularly.
        """
        self._borrowed.check()
        if self._tensor.has_moved():
            raise Error(CHANGED)
        if (bias := self._bias_tensor.if_touched()) is not None:
            if not np.array_equal(float32s(bias, "bias"), self._bias):  # type: ignore[arg-type]
                raise Error(CHANGED)
            self._bias_tensor = _TensorWatch(bias)
        self._uses += bool(self.strided)
        return self._tensor.writes() + self._uses // _USES_PER_CHECK


class _TensorWatch:
    """What PyTorch knows of the changes to a tensor. Of any other array, it reports none."""

    def __init__(self, value: Any) -> None:
        self._tensor: Any = weakref.ref(value) if is_tensor(value) else lambda: None
        self._address = value.data_ptr() if is_tensor(value) else None
        # A view shares its tensor's count of writes, and an inference tensor has none.
        self._view = value.detach() if is_tensor(value) and not value.is_inference() else None
        self._first_writes = self.writes()

    def writes(self) -> int:
        return 0 if self._view is None else int(self._view._version)

    def has_moved(self) -> bool:
        """As after `model.half()`, which gives each parameter other memory."""
        return (tensor := self._tensor()) is not None and tensor.data_ptr() != self._address

    def if_touched(self) -> Any:
        return self._tensor() if self.has_moved() or self.writes() != self._first_writes else None
