"""Contrasting rows. Each function gives a float32 row, for a sampler to take as its logits.

P is the softmax of the first row, and Q of the other. `bitmask` applies to the first row. With an
`alpha`, the tokens with P < alpha * max P become -inf.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitkit._core import ffi, lib

from .._binding.arrays import (
    DOUBLE,
    FLOAT,
    Array,
    Floats,
    Logits,
    Row,
    Rows,
    count_of,
    from_buffer,
    output_for,
    read_row,
)
from .._binding.errors import ArgumentError, check, divisor, within
from .._binding.threads import workspace
from .sparse import padded


class DolaResult(NamedTuple):
    logits: Floats
    layer: int
    """The index of the early layer that was chosen."""
    divergences: NDArray[np.float64]


def _check_counts(first: Row, others: Sequence[Row]) -> None:
    for other in others:
        if count_of(other) != count_of(first):
            raise ArgumentError(
                f"the rows have {count_of(first)} and {count_of(other)} logits; if they pad one "
                "vocabulary differently, slice both to its size"
            )


def _combined(function: Any, first: Row, other: Row, out: Array | None, *numbers: float) -> Floats:
    _check_counts(first, [other])
    result = output_for(out, first, other)
    check(function(first, other, workspace(count_of(first)), *numbers, from_buffer(FLOAT, result)))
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
    expert, amateur = padded([expert, amateur])
    rows = read_row(expert, bitmask, "expert"), read_row(amateur, None, "amateur")
    numbers = within("alpha", alpha, 0, 1), divisor("amateur_temperature", amateur_temperature)
    return _combined(lib.lk_contrast, *rows, out, *numbers)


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
    expert, amateur = padded([expert, amateur])
    rows = read_row(expert, bitmask, "expert"), read_row(amateur, None, "amateur")
    numbers = within("alpha", alpha, 0, 1), within("beta", beta, 0, 1e6)
    return _combined(lib.lk_contrast_logits, *rows, out, *numbers)


def guidance(
    conditional: Logits,
    unconditional: Logits,
    bitmask: Array | None = None,
    *,
    scale: float,
    out: Array | None = None,
) -> Floats:
    """Classifier-free guidance: ln Q + scale * (ln P - ln Q)."""
    conditional, unconditional = padded([conditional, unconditional])
    rows = (
        read_row(conditional, bitmask, "conditional"),
        read_row(unconditional, None, "unconditional"),
    )
    return _combined(lib.lk_guidance, *rows, out, within("scale", scale, -1e6, 1e6))


def dola(
    final_layer: Logits,
    early_layers: Array | Sequence[Logits],
    bitmask: Array | None = None,
    *,
    alpha: float = 0.1,
    out: Array | None = None,
) -> DolaResult:
    """ln P - ln Q, with Q the early layer of greatest Jensen-Shannon divergence from P."""
    if isinstance(early_layers, list | tuple):
        final_layer, *early_layers = padded([final_layer, *early_layers])
    elif hasattr(early_layers, "shape"):
        [final_layer] = padded([final_layer], max(early_layers.shape[-1:], default=0))
    final, early = (
        read_row(final_layer, bitmask, "final_layer"),
        Rows(early_layers, None, "early_layers"),
    )
    _check_counts(final, early.each)
    result, n = output_for(out, final, *early.each), len(early.each)
    chosen, divergences = ffi.new("size_t *"), np.empty(n, np.float64)
    outputs = from_buffer(FLOAT, result), chosen, from_buffer(DOUBLE, divergences)
    alpha = within("alpha", alpha, 0, 1)
    status = lib.lk_dola(final, early.c, n, workspace(count_of(final)), alpha, *outputs)
    check(status, "" if n else "early_layers needs at least one row")
    return DolaResult(result, chosen[0], divergences)
