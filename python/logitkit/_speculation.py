"""Speculative decoding."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from logitkit._core import ffi, lib

from ._arrays import (
    INT32,
    Array,
    Bitmasks,
    Logits,
    Rows,
    close,
    from_buffer,
    token_ids,
)
from ._errors import ArgumentError, failure
from ._sampler import Sampler, samplers_in, using
from ._threads import workspace


class Verdict(NamedTuple):
    accepted: int
    """How many of the draft's tokens were accepted."""
    token: int
    """The token that follows them."""


def verify_draft(
    target: Sampler,
    logits: Array | Sequence[Logits],
    draft_tokens: Array,
    bitmasks: Bitmasks = None,
    *,
    draft_logits: Array | Sequence[Logits] | None = None,
    draft_bitmasks: Bitmasks = None,
    draft_sampler: Sampler | None = None,
) -> Verdict:
    """Verifies n draft tokens, so that the output follows the target's distribution exactly.

    `target` has not seen the draft, and `logits` is its n + 1 rows. `draft_logits` is the n rows
    that the tokens were drawn from, or None for a deterministic draft. `draft_sampler` drew the
    tokens and has accepted all n. Both samplers end with the accepted tokens and the next one.
    """
    samplers = samplers_in([target] if draft_sampler is None else [target, draft_sampler])
    vocab = target.vocab
    tokens = from_buffer(INT32, token_ids(draft_tokens, "draft_tokens", vocab))
    n = len(tokens)
    rows = _rows(logits, bitmasks, "logits", vocab, n, n + 1)
    opened = [rows]
    draft = ffi.new("lk_draft *", (ffi.sizeof("lk_draft"), tokens, n))
    if draft_logits is not None:
        draft_rows = _rows(draft_logits, draft_bitmasks, "draft_logits", vocab, n, n)
        opened.append(draft_rows)
        draft.rows, draft.ws = draft_rows.c, workspace(vocab, second=True)
    elif draft_bitmasks is not None:
        raise ArgumentError("draft_bitmasks needs draft_logits")
    if draft_sampler is not None:
        draft.sampler = draft_sampler._c
    accepted, token = ffi.new("size_t *"), ffi.new("int32_t *")
    inputs = target._c, rows.c, workspace(vocab), draft
    status = using(samplers, lib.lk_verify_draft, *inputs, accepted, token)
    close(*(row for each in opened for row in each.each))
    if status:
        rule = (
            "draft_sampler must be another sampler of the same vocab, which has accepted the draft"
        )
        fault = rows.fault() or opened[-1].fault()
        raise failure(status, fault or ("" if draft_sampler is None else rule))
    return Verdict(accepted[0], token[0])


def _rows(logits: Any, bitmasks: Bitmasks, name: str, vocab: int, tokens: int, needed: int) -> Rows:
    rows = Rows(logits, bitmasks, name, vocab)
    if len(rows.each) != needed:
        raise ArgumentError(
            f"{tokens} draft tokens need {needed} rows of {name}, not {len(rows.each)}"
        )
    return rows
