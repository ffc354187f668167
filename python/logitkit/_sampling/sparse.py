"""Rows that list only some tokens, such as a GPU's best 256."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit._core import ffi, lib

from .._binding.arrays import (
    INT32,
    Array,
    Floats,
    Ids,
    OpenRow,
    Source,
    as_float32,
    bitmask_words,
    floats,
    from_buffer,
    token_ids,
    widened,
)
from .._binding.errors import ArgumentError, IncompleteError, real, whole
from .._binding.library import MAX_VOCAB

_BOOLS = (bool, np.bool_)
_ROUNDING = {lib.LK_BF16: 2**-8, lib.LK_F16: 2**-11}
_STRUCT, _SIZE = ffi.typeof("lk_sparse *"), ffi.sizeof("lk_sparse")


class SparseRow(Source):
    """The logits of some tokens, in any order. It goes wherever a row does. The arrays are copied.

    Without `top`, all other tokens are banned. With it, these are the row's best: a call gives what
    the whole row would, or else raises IncompleteError and changes nothing. `logsumexp` is that of
    the whole raw row, best taken in float32. It gives raw logprobs, and helps to settle top-p.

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
        self._ids = token_ids(ids, "ids")
        values, self._dtype = floats(logits, "logits", 1)
        self._logits = values.copy()
        if len(self._ids) != len(values):
            raise ArgumentError(f"there are {len(self._ids)} ids, but {len(values)} logits")
        if not isinstance(top, _BOOLS):
            raise TypeError(f"top must be True or False, not {top!r}")
        if logsumexp is not None and not top:
            raise ArgumentError("a logsumexp is of the whole row, and so needs top=True")
        self._top = bool(top)
        self._logsumexp = None if logsumexp is None else _number(logsumexp, self._dtype)
        self._vocab = None if vocab is None else whole("vocab", vocab, 1, MAX_VOCAB)
        self._describe()

    def _describe(self) -> None:
        self._arrays = from_buffer(INT32, self._ids), from_buffer(self._logits)
        total = () if self._logsumexp is None else (True, self._logsumexp)
        self._c = ffi.new(
            _STRUCT, (_SIZE, *self._arrays, len(self._ids), self._dtype, self._top, *total)
        )

    @property
    def ids(self) -> Ids:
        return self._ids.copy()

    @property
    def logits(self) -> Floats:
        return as_float32(self._logits, self._dtype)

    @property
    def top(self) -> bool:
        return self._top

    @property
    def logsumexp(self) -> float | None:
        return self._logsumexp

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
        if len(ids) and (ids[0] < 0 or ids[-1] >= vocab):
            wrong = ids[0] if ids[0] < 0 else ids[-1]
            return f"the ids of a sparse row must be from 0 to {vocab - 1}, not {wrong}"
        if (repeated := ids[1:][ids[1:] == ids[:-1]]).size:
            return f"a sparse row lists the id {repeated[0]} twice"
        return ""

    # ---- For the kernels, which in C take only dense rows

    def _count(self) -> int:
        if fault := self._fault_in_ids(self._vocab or MAX_VOCAB):
            raise ArgumentError(fault)
        return self._vocab or int(self._ids.max(initial=0)) + 1

    def _ceiling(self) -> float:
        """No token that is not listed is above this."""
        if not self._top or len(self._ids) == self._vocab:
            return -math.inf
        return float(np.fmin.reduce(self.logits, initial=math.inf))

    def _doubt(self, total: float) -> float:
        """How far rounding may have moved a logsumexp of the row."""
        coarse = _ROUNDING.get(self._dtype, 0)
        fits = coarse and (math.frexp(total)[0] / coarse).is_integer()
        return (abs(total) + 20) * (coarse if fits else 2**-23)

    def _scattered(self, at_least: int = 0, rest: float = -math.inf) -> Floats:
        row = np.full(max(self._count(), 0 if self._vocab else at_least), rest, np.float32)
        row[self._ids] = self.logits
        return row

    def _whole(self, at_least: int = 0) -> Floats:
        if self._ceiling() > -math.inf:
            raise IncompleteError("this needs the whole row, and only its best tokens are listed")
        return self._scattered(at_least)

    def _best_by(self, kernel: Callable[[Floats, Any], Ids], bitmask: Any) -> Ids:
        """Runs a kernel that picks leading tokens, with all that are not listed as high as they
        could be. If it picks none of those, the whole row would give the same."""
        count = self._count()
        words = None if bitmask is None else bitmask_words(bitmask, count, count)
        reach = min(count + 1 if words is None else 32 * len(words), MAX_VOCAB)
        picked = kernel(self._scattered(reach, self._ceiling()), words)
        if not np.isin(picked, self._ids).all():
            raise IncompleteError("a token that is not listed could be among the results")
        return picked

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._whole(), dtype)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_arrays", "_c")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._describe()

    def __repr__(self) -> str:
        return f"<SparseRow of {'the best ' if self._top else ''}{len(self._ids)} tokens>"


def _number(logsumexp: Any, dtype: int) -> float:
    if hasattr(logsumexp, "shape") and math.prod(logsumexp.shape) == 1:
        # C allows for a rounding to the logits' own type, and would take any other for exact.
        if logsumexp.itemsize == 2 and floats(logsumexp.reshape(1), "logsumexp", 1)[1] != dtype:
            raise TypeError(
                "a logsumexp of 16 bits needs logits of its type; compute it in float32"
            )
        logsumexp = widened(logsumexp, "logsumexp").item()
    if math.isnan(number := real("logsumexp", logsumexp)):
        raise ArgumentError("logsumexp must not be NaN")
    return number


def padded(rows: Sequence[Any], at_least: int = 0) -> list[Any]:
    """Rows for a kernel, with each sparse one as long as the longest."""
    if not any(isinstance(row, SparseRow) for row in rows):
        return list(rows)
    dense = [np.asarray(row) if isinstance(row, Source) else row for row in rows]
    count = max(at_least, *(max(np.shape(row), default=0) for row in dense))
    pairs = zip(rows, dense, strict=True)
    return [row._whole(count) if isinstance(row, SparseRow) else same for row, same in pairs]
