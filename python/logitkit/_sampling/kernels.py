"""The parts of a step as functions of one row of logits, with an optional grammar bitmask.

Those that give a row return a new float32 array, or write to `out`, which may be the input.
A sparse row is read as the dense one that it stands for, so results go by real ids.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from .._binding import c, require
from .._binding.arrays import Array, Floats, Ids, integers, token_ids
from .._binding.c import ffi, lib
from .._binding.errors import IncompleteError, check, failure
from .._binding.library import MAX_VOCAB, PARAMETERS
from .._binding.rows import Logits, Row, count_of, output_for, read_row
from .._binding.threads import workspace
from .sparse import SparseRow

_PENALTIES = "repetition_penalty", "frequency_penalty", "presence_penalty"
_PENALTY_RANGES = "; ".join(f"{name} must be {PARAMETERS[name].range}" for name in _PENALTIES)


def _map(function: Any, row: Row, out: Array | None, *arguments: Any, invalid: str = "") -> Floats:
    result = output_for(out, row)
    if status := function(row, *arguments, c.pointer(result)):
        raise failure(status, invalid)
    return result


def exp(values: Logits, bitmask: Array | None = None, *, out: Array | None = None) -> Floats:
    """The exponential of each value, within 1 ULP."""
    return _map(lib.lk_exp, read_row(values, bitmask, "values"), out)


def log(values: Logits, bitmask: Array | None = None, *, out: Array | None = None) -> Floats:
    """The natural logarithm of each value, within 1 ULP."""
    return _map(lib.lk_log, read_row(values, bitmask, "values"), out)


def apply_bitmask(logits: Logits, bitmask: Array, *, out: Array | None = None) -> Floats:
    """The logits, with -inf for the tokens that the bitmask bans."""
    return _map(lib.lk_apply_bitmask, read_row(logits, bitmask), out)


def penalize(
    logits: Logits,
    counts: Array,
    bitmask: Array | None = None,
    *,
    ids: Array | None = None,
    repetition_penalty: float = 1.0,
    frequency_penalty: float = 0.0,
    presence_penalty: float = 0.0,
    out: Array | None = None,
) -> Floats:
    """The penalised logits. `counts` says how often each of `ids`, or each token, has occurred."""
    if isinstance(logits, SparseRow):
        reach = np.size(counts) if ids is None else int(token_ids(ids, "ids").max(initial=0)) + 1
        logits = logits._dense(min(reach, MAX_VOCAB))
    row = read_row(logits, bitmask)
    given = repetition_penalty, frequency_penalty, presence_penalty
    penalties = ffi.new("lk_penalties *", list(map(require.number, _PENALTIES, given)))
    times = c.pointer(integers(counts, "counts", 0, 2**32 - 1).astype(np.uint32))
    if ids is None:
        require.as_many(count_of(row), "tokens", len(times), "counts")
        return _map(lib.lk_penalize_dense, row, out, times, penalties, invalid=_PENALTY_RANGES)
    tokens = c.pointer(token_ids(ids, "ids", count_of(row)))
    require.as_many(n := len(tokens), "tokens", len(times), "counts")
    return _map(lib.lk_penalize, row, out, tokens, times, n, penalties, invalid=_PENALTY_RANGES)


def argmax(logits: Logits, bitmask: Array | None = None) -> int:
    """The token with the highest logit; the lowest id among equals."""
    if isinstance(logits, SparseRow):
        return int(logits._pick(argmax, bitmask))
    row, token = read_row(logits, bitmask), ffi.new("int32_t *")
    if status := lib.lk_argmax(row, token):
        raise failure(status)
    return int(token[0])


def softmax(
    logits: Logits,
    bitmask: Array | None = None,
    *,
    temperature: float = 1.0,
    out: Array | None = None,
) -> Floats:
    """The probabilities. One that would be a subnormal float is 0."""
    return _map(lib.lk_softmax, read_row(logits, bitmask), out, require.temperature(temperature))


def log_softmax(
    logits: Logits,
    bitmask: Array | None = None,
    *,
    temperature: float = 1.0,
    out: Array | None = None,
) -> Floats:
    """The logprobs. Only a banned token has -inf."""
    row = read_row(logits, bitmask)
    return _map(lib.lk_log_softmax, row, out, require.temperature(temperature))


def _given_logsumexp(logits: Any, bitmask: Any, temperature: float) -> float | None:
    """A sparse row's own logsumexp, if that is the one that is asked for."""
    fits = isinstance(logits, SparseRow) and bitmask is None and temperature == 1
    return logits.logsumexp if fits else None


def logsumexp(logits: Logits, bitmask: Array | None = None, *, temperature: float = 1.0) -> float:
    """ln of the sum of exp(logit / temperature)."""
    if (total := _given_logsumexp(logits, bitmask, temperature)) is not None:
        return total
    row = read_row(logits, bitmask)
    return float(c.result(lib.lk_logsumexp, row, require.temperature(temperature)))


def top_k(
    logits: Logits, k: int, bitmask: Array | None = None, *, sorted: bool = True
) -> tuple[Ids, Floats]:
    """The ids and logits of the best k tokens that are not banned: best first, or in id order."""
    if isinstance(logits, SparseRow):
        best = logits._pick(lambda row, bitmask: top_k(row, k, bitmask, sorted=sorted)[0], bitmask)
        return best, logits._scattered()[best]
    row, count = read_row(logits, bitmask), ffi.new("size_t *")
    k = min(require.integer("k", k), count_of(row))
    ids, values = np.empty(k, np.int32), np.empty(k, np.float32)
    outputs = c.pointer(ids), c.pointer(values), count
    check(lib.lk_top_k(row, workspace(count_of(row)), k, bool(sorted), *outputs))
    return ids[: count[0]], values[: count[0]]


def _kept(function: Any, row: Row, p: float, temperature: float) -> Ids:
    ids = np.empty(count_of(row), np.int32)
    cut = require.number_in("p", p, 0, 1), require.temperature(temperature)
    count = c.result(function, row, workspace(len(ids)), *cut, c.pointer(ids), len(ids))
    return ids[:count].copy()


def _top_p_of_the_best(row: SparseRow, p: float, total: float | None) -> Ids:
    """The listed tokens hold a share of the probability that `total` gives to within its rounding.
    Their own top-p, at p over that share, is the answer if it is the same at both extremes."""
    if total is not None and len(row.ids):
        listed = row._scattered()
        log_share, error = logsumexp(listed) - total, row._rounding_error(total)
        least, most = (math.exp(min(log_share + each, 0)) for each in (-error, error))
        if p < least:
            kept, fewest = top_p(listed, p / least), top_p(listed, p / most)
            if len(kept) == len(fewest) and (listed[kept] > row._unlisted_bound()).all():
                return kept
    raise IncompleteError("top_p needs more tokens, or a logsumexp with no bitmask or temperature")


def top_p(
    logits: Logits, p: float, bitmask: Array | None = None, *, temperature: float = 1.0
) -> Ids:
    """Nucleus sampling's tokens: the fewest of the best whose probability reaches p, by id."""
    if isinstance(logits, SparseRow) and logits._unlisted_bound() > -math.inf:
        total = _given_logsumexp(logits, bitmask, temperature)
        return _top_p_of_the_best(logits, require.number_in("p", p, 0, 1), total)
    return _kept(lib.lk_top_p, read_row(logits, bitmask), p, temperature)


def min_p(
    logits: Logits, p: float, bitmask: Array | None = None, *, temperature: float = 1.0
) -> Ids:
    """The tokens with at least p times the best token's probability, in id order."""
    if isinstance(logits, SparseRow):
        return logits._pick(partial(min_p, p=p, temperature=temperature), bitmask)
    return _kept(lib.lk_min_p, read_row(logits, bitmask), p, temperature)
