"""The logprobs and ranks of tokens that the caller names."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from logitkit._core import ffi, lib

from .._binding.arrays import (
    FLOAT,
    INT32,
    UINT32,
    Array,
    Bitmasks,
    Floats,
    Ids,
    Logits,
    Row,
    Source,
    bitmask_words,
    close,
    each_bitmask,
    fault_of,
    floats,
    from_buffer,
    read_row,
    token_ids,
    widened,
)
from .._binding.errors import ArgumentError, Error, choice, failure, whole
from .._binding.library import MAX_VOCAB
from .._binding.threads import workspace
from .logprobs import LogprobsMode
from .sampler import Sampler, samplers_in, using


class _Pair(NamedTuple):
    logprobs: Floats
    ranks: Ids


class Scores(_Pair):
    """Logprobs and ranks in the shape of the ids; -inf and 0 for a token that is banned or dropped.

    It unpacks as those two. Each row's best tokens are attributes, which -1 and -inf fill up.
    """

    top_ids: Ids
    top_logprobs: Floats


class ScoresRequest:
    """An lk_scores in `c`, for rows that are laid out in the shape `rows`."""

    def __init__(
        self, ids: Any, rows: tuple[int, ...], vocab: int, top_n: int, mode: LogprobsMode
    ) -> None:
        given = widened(ids, "ids")
        # A model gives a batch of one an axis, which the logits or the ids may have lost.
        axes = _without_leading_ones(rows)
        extra = _without_leading_ones(given.shape)[len(axes) :]
        if _without_leading_ones(given.shape)[: len(axes)] != axes or len(extra) > 1:
            raise ArgumentError(
                f"ids must have the shape {rows}, for one in each row, or one axis more; "
                f"not {given.shape}"
            )
        self.each = whole("the number of ids for a row", math.prod(extra), 0, MAX_VOCAB)
        self.ids = token_ids(given.reshape(-1), "ids", vocab)
        top = (*rows, min(whole("top_n", top_n), vocab))
        self.scores = Scores(
            np.full(given.shape, np.nan, np.float32), np.zeros(given.shape, np.int32)
        )
        self.scores.top_ids = np.full(top, -1, np.int32)
        self.scores.top_logprobs = np.full(top, -np.inf, np.float32)
        self._fields = {  # also keeps each array alive
            "size": ffi.sizeof("lk_scores"),
            "mode": choice("logprobs mode", mode, get_args(LogprobsMode)),
            "ids": from_buffer(INT32, self.ids),
            "n": self.each,
            "logprobs": from_buffer(FLOAT, self.scores.logprobs),
            "ranks": from_buffer(UINT32, self.scores.ranks),
            "top_n": top[-1],
            "top_ids": from_buffer(INT32, self.scores.top_ids),
            "top_logprobs": from_buffer(FLOAT, self.scores.top_logprobs),
        }
        self.c: Any = ffi.new("lk_scores *", self._fields)


def _without_leading_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    return _without_leading_ones(shape[1:]) if shape[:1] == (1,) else shape


def in_row(index: int, error: BaseException) -> BaseException:
    """The same error, with the row's number if it is one of ours."""
    return type(error)(f"row {index}: {error}") if isinstance(error, Error) else error


def score(
    logits: Logits | Sequence[Logits],
    ids: int | Array,
    bitmasks: Bitmasks = None,
    *,
    sampler: Sampler | None = None,
    mode: LogprobsMode = "raw",
    top_n: int = 0,
) -> Scores:
    """The logprobs and ranks of `ids`: any number for a row, or as many for each of several rows.

    "raw" is of the rows as given. "processed" is of what their bitmasks and the sampler leave.
    Several rows are then a text: each meets the ids before it as output. The sampler stays as it
    was. Sparse rows and head rows need one in either mode.
    """
    samplers = samplers_in(() if sampler is None else [sampler])
    shape, vocab, rows = _read(logits, bitmasks, 0 if sampler is None else sampler.vocab)
    request = ScoresRequest(ids, shape, vocab, top_n, mode)
    walks = bool(samplers) and mode == "processed" and math.prod(shape) > 1
    if walks:
        if request.each != 1 or len(_without_leading_ones(shape)) > 1:
            raise ArgumentError("a sampler follows one text: a matrix, with one id for each row")
        samplers = [samplers[0].copy()]
    scratch = workspace(vocab)
    for index, row in enumerate(rows):
        inputs = row, scratch, request.c, index
        if samplers:
            status = using(samplers, lib.score_row, samplers[0]._c, *inputs)
            close(row)
        else:
            status = lib.score_row(ffi.NULL, *inputs)
        if status:
            error = (samplers[0]._failure if samplers else failure)(status, fault_of(row, vocab))
            raise in_row(index, error) if shape else error
        if walks:
            samplers[0].accept(int(request.ids[index]))
    return request.scores


def _read(logits: Any, bitmasks: Any, vocab: int) -> tuple[tuple[int, ...], int, Iterator[Row]]:
    """The shape in which the rows are laid out, their vocabulary, and each row when it is due."""
    if vocab and isinstance(logits, Source):
        return (), vocab, iter([read_row(logits, bitmasks, "logits", vocab)])
    if vocab and isinstance(logits, list | tuple) and any(isinstance(x, Source) for x in logits):
        pairs = zip(logits, each_bitmask(bitmasks, len(logits)), strict=True)
        return (len(logits),), vocab, (read_row(*pair, "logits", vocab) for pair in pairs)
    if not hasattr(logits, "ndim"):
        typed = widened(logits, "logits")
        logits = typed.astype(np.float64) if typed.dtype.kind in "iu" else typed
    array, dtype = floats(logits, "logits", max(logits.ndim, 1))
    shape, count = array.shape[:-1], array.shape[-1]
    masks = each_bitmask(bitmasks, math.prod(shape)) if shape else [bitmasks]
    places = zip(np.ndindex(shape), masks, strict=True)
    return shape, vocab or count, (_row(array[at], dtype, mask, vocab) for at, mask in places)


def _row(logits: NDArray[Any], dtype: int, bitmask: Any, vocab: int) -> Row:
    fields = from_buffer(np.ascontiguousarray(logits)), len(logits), dtype
    if bitmask is None:
        return [fields]
    words = bitmask_words(bitmask, len(logits), vocab or len(logits))
    return [(*fields, from_buffer(UINT32, words), len(words))]
