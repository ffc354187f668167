"""Contrastive decoding and guidance. Each function gives float32 logits, for a sampler to take.

P is the softmax of the first row, and Q of the other. `bitmask` applies to the first row. With an
`alpha`, the tokens with P < alpha * max P become -inf.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._binding import c, require
from .._binding.arrays import Array, Floats
from .._binding.c import ffi, lib
from .._binding.errors import ArgumentError, check
from .._binding.rows import (
    Logits,
    Row,
    SeveralRows,
    c_array,
    count_of,
    output_for,
    read_row,
    read_rows,
)
from .._binding.threads import workspace
from .sparse import densified


class DolaResult(NamedTuple):
    logits: Floats
    layer: int
    """The index of the early layer that was chosen."""
    divergences: NDArray[np.float64]


def _output(out: Array | None, first: Row, *others: Row) -> Floats:
    for other in others:
        if count_of(other) != count_of(first):
            raise ArgumentError(
                f"the rows have {count_of(first)} and {count_of(other)} logits; if they pad one "
                "vocabulary differently, slice both to its size"
            )
    return output_for(out, first, *others)


def _combine(function: Any, numbers: Any, bitmask: Any, out: Any, **two_rows: Logits) -> Floats:
    """The rows come by name, for the messages."""
    first, other = map(read_row, densified([*two_rows.values()]), (bitmask, None), two_rows)
    result = _output(out, first, other)
    check(function(first, other, workspace(len(result)), *numbers, c.pointer(result)))
    return result


def contrast(
    expert: Logits,
    amateur: Logits,
    bitmask: Array | None = None,
    *,
    alpha: float = 0.1,
    amateur_temperature: float = 1.0,
    out: Array | None = None,
) -> Floats:
    """Contrastive decoding (Li et al.): ln P - ln Q."""
    temperature = require.temperature(amateur_temperature, "amateur_temperature")
    numbers = require.number_in("alpha", alpha, 0, 1), temperature
    return _combine(lib.lk_contrast, numbers, bitmask, out, expert=expert, amateur=amateur)


def contrast_logits(
    expert: Logits,
    amateur: Logits,
    bitmask: Array | None = None,
    *,
    alpha: float = 0.1,
    beta: float = 0.5,
    out: Array | None = None,
) -> Floats:
    """Contrastive decoding (O'Brien and Lewis): (1 + beta) * expert - beta * amateur."""
    numbers = require.number_in("alpha", alpha, 0, 1), require.number_in("beta", beta, 0, 1e6)
    return _combine(lib.lk_contrast_logits, numbers, bitmask, out, expert=expert, amateur=amateur)


def guidance(
    conditional: Logits,
    unconditional: Logits,
    bitmask: Array | None = None,
    *,
    scale: float,
    out: Array | None = None,
) -> Floats:
    """Classifier-free guidance: ln Q + scale * (ln P - ln Q)."""
    numbers = [require.number_in("scale", scale, -1e6, 1e6)]
    rows = {"conditional": conditional, "unconditional": unconditional}
    return _combine(lib.lk_guidance, numbers, bitmask, out, **rows)


def dola(
    final_layer: Logits,
    early_layers: SeveralRows,
    bitmask: Array | None = None,
    *,
    alpha: float = 0.1,
    out: Array | None = None,
) -> DolaResult:
    """DoLa: ln P - ln Q, with Q the early layer of greatest Jensen-Shannon divergence from P."""
    if isinstance(early_layers, list | tuple):
        final_layer, *early_layers = densified([final_layer, *early_layers])
    elif hasattr(early_layers, "shape"):
        [final_layer] = densified([final_layer], max(early_layers.shape[-1:], default=0))
    final = read_row(final_layer, bitmask, "final_layer")
    early = read_rows(early_layers, None, "early_layers")
    alpha = require.number_in("alpha", alpha, 0, 1)
    result, n = _output(out, final, *early), len(early)
    chosen, divergences = ffi.new("size_t *"), np.empty(n, np.float64)
    outputs = c.pointer(result), chosen, c.pointer(divergences)
    status = lib.lk_dola(final, c_array(early), n, workspace(len(result)), alpha, *outputs)
    check(status, "" if n else "early_layers needs at least one row")
    return DolaResult(result, chosen[0], divergences)
