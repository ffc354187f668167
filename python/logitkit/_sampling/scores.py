"""The logprobs and ranks of tokens that the caller names, as for perplexity."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._binding import c, require
from .._binding.arrays import Array, Floats, Ids, as_numpy, floats, token_ids
from .._binding.c import ffi, lib
from .._binding.errors import ArgumentError, Error, failure
from .._binding.library import MAX_VOCAB
from .._binding.rows import (
    Bitmasks,
    Logits,
    Row,
    RowObject,
    SeveralRows,
    dense_row,
    each_bitmask,
    read_row,
)
from .._binding.threads import workspace
from .logprobs import MODES, LogprobsMode
from .sampler import Sampler, require_samplers, run_steps


class _Pair(NamedTuple):
    logprobs: Floats
    ranks: Ids


class Scores(_Pair):
    """Logprobs and ranks in the shape of the ids; -inf and 0 for a token that is banned or dropped.

    It unpacks as those two. Each row's `top_n` best tokens are attributes, padded with -1 and -inf.
    """

    top_ids: Ids
    top_logprobs: Floats


def new_scores(
    ids: Any, rows: tuple[int, ...], vocab: int, top_n: int, mode: LogprobsMode
) -> tuple[Scores, Any]:
    """Empty scores for rows laid out in the shape `rows`, and an lk_scores to fill them."""
    given = as_numpy(ids, "ids")
    # A model gives a batch of one an axis, which the logits or the ids may have lost.
    axes, id_axes = _without_leading_ones(rows), _without_leading_ones(given.shape)
    if id_axes[: len(axes)] != axes or len(id_axes) > len(axes) + 1:
        wanted = f"the shape {rows}, for one in each row, or one axis more"
        raise ArgumentError(f"ids must have {wanted}; not {given.shape}")
    top = (*rows, min(require.integer("top_n", top_n), vocab))
    scores = Scores(np.full(given.shape, np.nan, np.float32), np.zeros(given.shape, np.int32))
    scores.top_ids, scores.top_logprobs = np.full(top, -1, np.int32), np.full(top, -np.inf, "f4")
    return scores, c.struct(
        "lk_scores",
        mode=require.one_of("logprobs mode", mode, MODES),
        n=require.integer("the number of ids a row", math.prod(id_axes[len(axes) :]), 0, MAX_VOCAB),
        ids=c.pointer(token_ids(given.reshape(-1), "ids", vocab)),
        logprobs=c.pointer(scores.logprobs),
        ranks=c.pointer(scores.ranks.view(np.uint32)),
        top_n=top[-1],
        top_ids=c.pointer(scores.top_ids),
        top_logprobs=c.pointer(scores.top_logprobs),
    )


def _without_leading_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    return _without_leading_ones(shape[1:]) if shape[:1] == (1,) else shape


def in_row(index: int, error: BaseException) -> BaseException:
    """The same error, with the row's number if it is one of ours."""
    return type(error)(f"row {index}: {error}") if isinstance(error, Error) else error


def score(
    logits: Logits | SeveralRows,
    ids: int | Array,
    bitmasks: Bitmasks = None,
    *,
    sampler: Sampler | None = None,
    mode: LogprobsMode = "raw",
    top_n: int = 0,
) -> Scores:
    """The logprobs and ranks of `ids`: any number for a row, or as many for each of several rows.

    "raw" scores the logits as given, and "processed" what the bitmasks and the sampler leave of
    them. Several rows are then one text: the sampler sees each row's id as output before the next
    row. It works on a copy. A SparseRow or a HeadRow needs a sampler in either mode.
    """
    samplers = require_samplers(() if sampler is None else [sampler])
    shape, vocab, rows = _read(logits, bitmasks, 0 if sampler is None else sampler.vocab)
    scores, request = new_scores(ids, shape, vocab, top_n, mode)
    if is_a_text := bool(samplers) and mode == "processed" and math.prod(shape) > 1:
        if request.n != 1 or len(_without_leading_ones(shape)) > 1:
            raise ArgumentError("a sampler follows one text: a matrix, with one id for each row")
        samplers = [samplers[0].copy()]
    for index, row in enumerate(rows):
        inputs = row, workspace(vocab), request, index
        if samplers:
            status = run_steps(samplers, [row], partial(lib.score_row, samplers[0]._c, *inputs))
        else:
            status = lib.score_row(ffi.NULL, *inputs)
        if status:
            error = samplers[0]._failure(status, row) if samplers else failure(status)
            raise in_row(index, error) if shape else error
        if is_a_text:
            samplers[0].accept(request.ids[index])
    return scores


def _read(logits: Any, bitmasks: Any, vocab: int) -> tuple[tuple[int, ...], int, Iterable[Row]]:
    """The shape in which the rows are laid out, their vocabulary, and each row when it is due."""
    if vocab and isinstance(logits, RowObject):
        return (), vocab, [read_row(logits, bitmasks, "logits", vocab)]
    if vocab and isinstance(logits, list | tuple) and any(isinstance(x, RowObject) for x in logits):
        pairs = zip(logits, each_bitmask(bitmasks, len(logits)), strict=True)
        return (len(logits),), vocab, (read_row(*pair, "logits", vocab) for pair in pairs)
    if not hasattr(logits, "ndim"):
        logits = as_numpy(logits, "logits")
        logits = logits.astype(np.float64) if logits.dtype.kind in "iu" else logits
    array, dtype = floats(logits, "logits", max(logits.ndim, 1))
    shape, count = array.shape[:-1], array.shape[-1]
    masks = each_bitmask(bitmasks, math.prod(shape)) if shape else [bitmasks]
    places = zip(np.ndindex(shape), masks, strict=True)
    return shape, vocab or count, (dense_row(array[at], dtype, mask, vocab) for at, mask in places)
