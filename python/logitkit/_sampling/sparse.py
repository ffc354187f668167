"""Rows that list only some tokens, such as the top 256 that were fetched from a GPU."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._binding import c, require
from .._binding.arrays import Array, Floats, Ids, as_numpy, floats, to_float32, token_ids
from .._binding.c import ffi, lib
from .._binding.errors import ArgumentError, IncompleteError
from .._binding.library import MAX_VOCAB
from .._binding.rows import OpenRow, RowObject, bitmask_words

_Picked = TypeVar("_Picked", int, Ids)
_SIZE = ffi.sizeof("lk_sparse")


class SparseRow(RowObject):
    """The logits of some tokens, in any order. It goes wherever a row does. The arrays are copied.

    Without `top`, all other tokens are banned. With it, these are the row's best: a call gives what
    the whole row would, or else raises IncompleteError and changes nothing. `logsumexp` is that of
    the whole raw row, best taken in float32. It gives raw logprobs, and helps to decide top-p.

    Only kernels use `vocab`, as the length of the row. By default that ends with the highest id.
    """

    def __init__(
        self,
        ids: Array,
        logits: Array,
        top: bool = False,
        logsumexp: Any = None,
        *,
        vocab: int | None = None,
    ) -> None:
        values, self._dtype = floats(logits, "logits", 1)
        self._ids, self._logits = token_ids(ids, "ids"), values.copy()
        require.as_many(len(self._ids), "ids", len(values), "logits")
        self._top = require.boolean("top", top)
        if logsumexp is not None and not top:
            raise ArgumentError("a logsumexp is of the whole row, and so needs top=True")
        self._logsumexp = None if logsumexp is None else _as_float(logsumexp, self._dtype)
        self._vocab = None if vocab is None else require.integer("vocab", vocab, 1, MAX_VOCAB)

    @property
    def ids(self) -> Ids:
        return self._ids.copy()

    @property
    def logits(self) -> Floats:
        return to_float32(self._logits, self._dtype)

    @property
    def top(self) -> bool:
        return self._top

    @property
    def logsumexp(self) -> float | None:
        return self._logsumexp

    @cached_property
    def _c(self) -> Any:
        arrays = c.pointer(self._ids), ffi.from_buffer(self._logits), len(self._ids)
        total = () if self._logsumexp is None else (True, self._logsumexp)
        return ffi.new("lk_sparse *", (_SIZE, *arrays, self._dtype, self._top, *total))

    def _open(self, vocab: int) -> OpenRow:
        return OpenRow(self, (self._c, vocab, lib.LK_SPARSE))

    def _fault(self, vocab: int) -> str:
        if (fault := self._fault_in_ids(vocab)) or self._logsumexp is None:
            return fault
        best = float(self.logits.max(initial=-math.inf))
        if best <= self._logsumexp <= best + math.log(vocab):
            return ""
        return f"a row whose best logit is {best:g} cannot have a logsumexp of {self._logsumexp:g}"

    def _fault_in_ids(self, vocab: int) -> str:
        ids = np.sort(self._ids)
        if (wrong := ids[(ids < 0) | (ids >= vocab)]).size:
            return f"the ids of a sparse row must be from 0 to {vocab - 1}, not {wrong[0]}"
        repeated = ids[1:][ids[1:] == ids[:-1]]
        return f"a sparse row lists the id {repeated[0]} twice" if repeated.size else ""

    # ---- For the kernels, which in C take only dense rows

    def _length(self) -> int:
        if fault := self._fault_in_ids(self._vocab or MAX_VOCAB):
            raise ArgumentError(fault)
        return self._vocab or int(self._ids.max(initial=0)) + 1

    def _unlisted_bound(self) -> float:
        """The highest logit that a token which is not listed could have."""
        if not self._top or len(self._ids) == self._vocab:
            return -math.inf
        return float(np.fmin.reduce(self.logits, initial=math.inf))

    def _rounding_error(self, logsumexp: float) -> float:
        """A logsumexp that the logits' 16-bit type can hold may have been rounded to that."""
        coarse = {lib.LK_BF16: 2**-8, lib.LK_F16: 2**-11}.get(self._dtype, 0)
        fits = coarse and (math.frexp(logsumexp)[0] / coarse).is_integer()
        return (abs(logsumexp) + 20) * (coarse if fits else 2**-23)

    def _scattered(self, at_least: int = 0, unlisted: float = -math.inf) -> Floats:
        row = np.full(max(self._length(), 0 if self._vocab else at_least), unlisted, np.float32)
        row[self._ids] = self.logits
        return row

    def _dense(self, at_least: int = 0) -> Floats:
        if self._unlisted_bound() > -math.inf:
            raise IncompleteError("this needs the whole row, and only its best tokens are listed")
        return self._scattered(at_least)

    def _pick(self, kernel: Callable[..., _Picked], bitmask: Any) -> _Picked:
        """Runs a kernel that picks the best tokens, with all that are not listed as high as they
        could be. If it picks none of those, the whole row would give the same."""
        count = self._length()
        words = None if bitmask is None else bitmask_words(bitmask, count, count)
        reach = min(count + 1 if words is None else 32 * len(words), MAX_VOCAB)
        picked = kernel(self._scattered(reach, self._unlisted_bound()), bitmask=words)
        if not np.isin(picked, self._ids).all():
            raise IncompleteError("a token that is not listed could be among the results")
        return picked

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._dense(), dtype)

    def __getstate__(self) -> dict[str, Any]:
        """Pickles hold the attributes by name, so those stay as in release 0.2.0."""
        return {name: value for name, value in vars(self).items() if name != "_c"}

    def __repr__(self) -> str:
        return f"<SparseRow of {'the best ' if self._top else ''}{len(self._ids)} tokens>"


def _as_float(logsumexp: Any, dtype: int) -> float:
    if hasattr(logsumexp, "shape") and math.prod(logsumexp.shape) == 1:
        # C allows for a rounding to the logits' own type, and would take any other for exact.
        if logsumexp.itemsize == 2 and floats(logsumexp.reshape(1), "logsumexp", 1)[1] != dtype:
            raise TypeError("a 16-bit logsumexp needs logits of its type; compute it in float32")
        logsumexp = as_numpy(logsumexp, "logsumexp").item()
    if math.isnan(number := require.number("logsumexp", logsumexp)):
        raise ArgumentError("logsumexp must not be NaN")
    return number


def densified(rows: Sequence[Any], at_least: int = 0) -> list[Any]:
    """Rows for a kernel, with each sparse one made dense, and as long as the longest."""
    if not any(isinstance(row, SparseRow) for row in rows):
        return list(rows)
    dense = [np.asarray(row) if isinstance(row, RowObject) else row for row in rows]
    count = max(at_least, *(max(np.shape(row), default=0) for row in dense))
    pairs = zip(rows, dense, strict=True)
    return [row._dense(count) if isinstance(row, SparseRow) else same for row, same in pairs]
