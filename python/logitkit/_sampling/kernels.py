"""The stateless kernels. Each reads a whole row, and obeys an optional bitmask.

Those that give a row return a new float32 array, or write to `out`, which may be the input.
A sparse row is read as the dense one that it stands for, so results go by real ids.
"""

import math
from typing import Any

import numpy as np

from logitkit._core import ffi, lib

from .._binding.arrays import (
    FLOAT,
    INT32,
    UINT32,
    Array,
    Floats,
    Ids,
    Logits,
    Row,
    count_of,
    from_buffer,
    integers,
    output_for,
    read_row,
    token_ids,
)
from .._binding.errors import (
    ArgumentError,
    IncompleteError,
    check,
    divisor,
    failure,
    real,
    whole,
    within,
)
from .._binding.library import MAX_VOCAB, PARAMETERS
from .._binding.threads import workspace
from .sparse import SparseRow


def _mapped(function: Any, row: Row, out: Array | None, *arguments: Any, wrong: str = "") -> Floats:
    result = output_for(out, row)
    if status := function(row, *arguments, from_buffer(FLOAT, result)):
        raise failure(status, wrong)
    return result


def exp(values: Logits, bitmask: Array | None = None, *, out: Array | None = None) -> Floats:
    """Within 1 ULP."""
    return _mapped(lib.lk_exp, read_row(values, bitmask, "values"), out)


def log(values: Logits, bitmask: Array | None = None, *, out: Array | None = None) -> Floats:
    """Within 1 ULP."""
    return _mapped(lib.lk_log, read_row(values, bitmask, "values"), out)


def apply_bitmask(logits: Logits, bitmask: Array, *, out: Array | None = None) -> Floats:
    """The row with -inf for the tokens that the bitmask bans."""
    return _mapped(lib.lk_apply_bitmask, read_row(logits, bitmask), out)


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
    """The three penalties. `counts` has an entry for each of `ids`, or else for every token."""
    if isinstance(logits, SparseRow):
        reach = np.size(counts) if ids is None else int(token_ids(ids, "ids").max(initial=0)) + 1
        logits = logits._whole(min(reach, MAX_VOCAB))
    row = read_row(logits, bitmask)
    given = {
        "repetition_penalty": repetition_penalty,
        "frequency_penalty": frequency_penalty,
        "presence_penalty": presence_penalty,
    }
    penalties = ffi.new("lk_penalties *", [real(name, value) for name, value in given.items()])
    ranges = "; ".join(f"{name} must be {PARAMETERS[name].range}" for name in given)
    times = from_buffer(UINT32, integers(counts, "counts", 0, 2**32 - 1).astype(np.uint32))
    listed = None if ids is None else from_buffer(INT32, token_ids(ids, "ids", count_of(row)))
    needed = count_of(row) if listed is None else len(listed)
    if len(times) != needed:
        raise ArgumentError(f"there are {needed} tokens, but {len(times)} counts")
    if listed is None:
        return _mapped(lib.lk_penalize_dense, row, out, times, penalties, wrong=ranges)
    return _mapped(lib.lk_penalize, row, out, listed, times, needed, penalties, wrong=ranges)


def argmax(logits: Logits, bitmask: Array | None = None) -> int:
    """The best token; the lowest id among equals."""
    if isinstance(logits, SparseRow):
        return int(logits._best_by(lambda row, mask: np.array([argmax(row, mask)]), bitmask)[0])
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
    """A probability that would be subnormal is 0."""
    return _mapped(
        lib.lk_softmax, read_row(logits, bitmask), out, divisor("temperature", temperature)
    )


def log_softmax(
    logits: Logits,
    bitmask: Array | None = None,
    *,
    temperature: float = 1.0,
    out: Array | None = None,
) -> Floats:
    """-inf for banned tokens only."""
    row = read_row(logits, bitmask)
    return _mapped(lib.lk_log_softmax, row, out, divisor("temperature", temperature))


def _known_total(logits: Any, bitmask: Any, temperature: float) -> float | None:
    """A sparse row's own logsumexp, if that is the one that is asked for."""
    fits = isinstance(logits, SparseRow) and bitmask is None and temperature == 1
    return logits.logsumexp if fits else None


def logsumexp(logits: Logits, bitmask: Array | None = None, *, temperature: float = 1.0) -> float:
    """ln of the sum of exp(logit / temperature)."""
    if (total := _known_total(logits, bitmask, temperature)) is not None:
        return total
    row, result = read_row(logits, bitmask), ffi.new("double *")
    check(lib.lk_logsumexp(row, divisor("temperature", temperature), result))
    return float(result[0])


def top_k(
    logits: Logits, k: int, bitmask: Array | None = None, *, sorted: bool = True
) -> tuple[Ids, Floats]:
    """The ids and logits of the best k tokens that are not banned, in rank order or id order."""
    if isinstance(logits, SparseRow):
        best = logits._best_by(lambda row, mask: top_k(row, k, mask, sorted=sorted)[0], bitmask)
        return best, logits._scattered()[best]
    row, count = read_row(logits, bitmask), ffi.new("size_t *")
    k = min(whole("k", k), count_of(row))
    ids, values = np.empty(k, np.int32), np.empty(k, np.float32)
    outputs = from_buffer(INT32, ids), from_buffer(FLOAT, values), count
    check(lib.lk_top_k(row, workspace(count_of(row)), k, bool(sorted), *outputs))
    return ids[: count[0]], values[: count[0]]


def _kept(function: Any, row: Row, p: float, temperature: float) -> Ids:
    ids, count = np.empty(count_of(row), np.int32), ffi.new("size_t *")
    cut = within("p", p, 0, 1), divisor("temperature", temperature)
    check(function(row, workspace(count_of(row)), *cut, from_buffer(INT32, ids), len(ids), count))
    return ids[: count[0]].copy()


def _top_p_of_the_best(row: SparseRow, p: float, total: float | None) -> Ids:
    if total is not None and len(row.ids):
        listed = row._scattered()
        gap, doubt = logsumexp(listed) - total, row._doubt(total)
        least, most = (math.exp(min(gap + error, 0)) for error in (-doubt, doubt))
        if p < least:
            kept, fewest = top_p(listed, p / least), top_p(listed, p / most)
            if len(kept) == len(fewest) and (listed[kept] > row._ceiling()).all():
                return kept
    raise IncompleteError("top_p needs more tokens, or a logsumexp with no bitmask or temperature")


def top_p(
    logits: Logits, p: float, bitmask: Array | None = None, *, temperature: float = 1.0
) -> Ids:
    """The fewest best tokens whose probability reaches p, in id order."""
    if isinstance(logits, SparseRow) and logits._ceiling() > -math.inf:
        total = _known_total(logits, bitmask, temperature)
        return _top_p_of_the_best(logits, within("p", p, 0, 1), total)
    return _kept(lib.lk_top_p, read_row(logits, bitmask), p, temperature)


def min_p(
    logits: Logits, p: float, bitmask: Array | None = None, *, temperature: float = 1.0
) -> Ids:
    """The tokens with at least p times the best's probability, in id order."""
    if isinstance(logits, SparseRow):
        return logits._best_by(
            lambda row, mask: min_p(row, p, mask, temperature=temperature), bitmask
        )
    return _kept(lib.lk_min_p, read_row(logits, bitmask), p, temperature)
