"""Rows of logits that are computed from a hidden state, only as far as a step needs them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._binding import c
from .._binding.arrays import Array, Floats, float32s
from .._binding.c import ffi, lib
from .._binding.errors import ArgumentError, Error, check
from .._binding.files import MappedFile
from .._binding.rows import OpenRow, RowObject
from .head_weights import CHANGED, Weights

_REPORT = (ffi.sizeof("lk_head_report"),)
_STATES_PER_PASS = 16  # each needs a query, of some bytes for each token


class Index:
    """An lk_head in `c`, and its queries. Each call borrows a query, so rows need no locks."""

    def __init__(self, made: Any, weights: Weights, options: Any, file: MappedFile | None) -> None:
        self.idle_queries: list[Any] = []
        self.c, self.info = ffi.gc(made, lib.lk_head_destroy), c.struct("lk_head_info")
        self.weights, self._options, self.file = weights, options, file
        self._matched_version: int | None = weights.first_version
        check(lib.lk_head_describe(self.c, self.info))
        self.idle_queries.append(self.take_query())  # so that a bad transform is refused now

    def take_query(self) -> Any:
        try:
            return self.idle_queries.pop()
        except IndexError:
            invalid = "transform must never decrease, and give no NaN"
            made = c.result(lib.lk_head_query_create, self.c, self._options, invalid=invalid)
            return ffi.gc(made, lib.lk_head_query_destroy)

    def return_query(self, query: Any, row: "HeadRow") -> None:
        report = ffi.new("lk_head_report *", _REPORT)
        check(lib.lk_head_query_report(query, report))
        row.scored, row.fell_back, row.breached = report.scored, report.whole_row, report.breached
        if report.mismatch:  # this step has used the whole row, and the next use raises
            self._matched_version = None
        else:
            self.idle_queries.append(query)

    def check_unchanged(self) -> None:
        """Call this before each use."""
        if self.file:
            self.file.check()
        if (version := self.weights.version()) != self._matched_version:
            made = ffi.new("lk_head **")  # to open the index again compares it with the weights
            if lib.lk_head_open(self.weights.c, self.info.bytes, self.info.byte_count, made):
                raise Error(CHANGED)
            lib.lk_head_destroy(made[0])
            self._matched_version = version


class _SharedPass:
    """One pass over the index for several rows, made when the first of them is used."""

    def __init__(self, index: Index, states: list[Floats]) -> None:
        self._index, self._waiting = index, [states]  # a list, as only one thread can pop it
        self._ready: dict[int, tuple[Any, Any]] = {}

    def take(self, place: int) -> tuple[Any, Any] | None:
        """A query and its row's fields. None if that was used, or another thread is making it."""
        try:
            states = self._waiting.pop()
        except IndexError:
            return self._ready.pop(place, None)
        # Reversed, each row gets the query that it had last time, which expects a similar step.
        queries = [self._index.take_query() for _ in states][::-1]
        rows = ffi.new("lk_row[]", len(states))
        check(lib.lk_head_rows(queries, c.pointer(np.stack(states)), len(states), rows))
        ready = {i: (query, _fields(rows[i])) for i, query in enumerate(queries)}
        taken, self._ready = ready.pop(place), ready
        return taken

    def __del__(self) -> None:
        self._index.idle_queries.extend(query for query, _ in self._ready.values())


def _fields(row: Any) -> tuple[Any, ...]:
    return row.logits, row.count, row.dtype


def share_passes(rows: list["HeadRow"]) -> list["HeadRow"]:
    for first in range(0, len(rows) - 1, _STATES_PER_PASS):  # a lone row shares nothing
        together = rows[first : first + _STATES_PER_PASS]
        shared = _SharedPass(rows[0]._index, [row._state for row in together])
        for place, row in enumerate(together):
            row._pass, row._place = shared, place
    return rows


class HeadRow(RowObject):
    """The logits of a hidden state, from `Head.row`. A step computes only those that it needs.

    It may be kept, and used by any samplers and threads. The attributes describe its latest use.
    """

    scored = 0
    """How many tokens' logits were computed."""
    fell_back = False
    """Whether all logits were needed, because of the settings, the state or a breach."""
    breached = False
    """Whether a logit was above the index's bound for it: bad luck, or changed weights."""

    _pass: _SharedPass | None = None
    _place = 0

    def __init__(self, head: Any, hidden: Array) -> None:
        self._head, self._index, self._state = head, head._index, float32s(hidden, "hidden")
        if len(self._state) != (width := self._index.weights.width):
            raise ArgumentError(f"hidden must have {width} numbers, not {len(self._state)}")

    def _open(self, vocab: int) -> OpenRow:
        self._index.check_unchanged()
        if self._pass and (ready := self._pass.take(self._place)):
            query, fields = ready
        else:
            query, row = self._index.take_query(), ffi.new("lk_row *")
            check(lib.lk_head_row(query, c.pointer(self._state), row))
            fields = _fields(row)
        return OpenRow(self, fields, lambda: self._index.return_query(query, self))

    def __len__(self) -> int:
        return int(self._index.weights.vocab)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """All the logits, which is how the kernels and NumPy see it."""
        self._index.check_unchanged()
        query, logits = self._index.take_query(), np.empty(len(self), np.float32)
        check(lib.lk_head_logits(query, c.pointer(self._state), c.pointer(logits)))
        self._index.return_query(query, self)
        return np.asarray(logits, dtype)

    def __repr__(self) -> str:
        return f"<HeadRow of {len(self)} tokens, {self.scored} scored>"
