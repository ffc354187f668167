"""Speculative decoding."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from logitkit._core import ffi, lib

from .._binding.arrays import (
    INT32,
    Array,
    Bitmasks,
    Logits,
    Rows,
    close,
    from_buffer,
    token_ids,
)
from .._binding.errors import ArgumentError, failure
from .._binding.threads import workspace
from .logprobs import Logprobs, LogprobsMode, LogprobsRequest
from .sampler import Sampler, samplers_in, using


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
    ends_at_stop: bool = False,
) -> Verdict:
    """Verifies n draft tokens, so that the output follows the target's distribution exactly.

    `target` has not seen the draft, and `logits` is its n + 1 rows. `draft_logits` is the n rows
    that the tokens were drawn from, or None for a deterministic draft. `draft_sampler` drew the
    tokens and has accepted all n. Both samplers end with the accepted tokens and the next one.

    With `ends_at_stop`, the first of the target's stop tokens to be accepted is the next one.
    """
    draft = draft_tokens, draft_logits, draft_bitmasks, draft_sampler
    return _verify(target, logits, bitmasks, draft, ends_at_stop, None)[0]


def verify_draft_logprobs(
    target: Sampler,
    logits: Array | Sequence[Logits],
    draft_tokens: Array,
    bitmasks: Bitmasks = None,
    *,
    draft_logits: Array | Sequence[Logits] | None = None,
    draft_bitmasks: Bitmasks = None,
    draft_sampler: Sampler | None = None,
    ends_at_stop: bool = False,
    top_n: int = 0,
    mode: LogprobsMode = "raw",
) -> list[Logprobs]:
    """`verify_draft`, giving the accepted tokens and the next one with the target's logprobs."""
    draft = draft_tokens, draft_logits, draft_bitmasks, draft_sampler
    return _verify(target, logits, bitmasks, draft, ends_at_stop, (top_n, mode))[1]


def _verify(
    target: Sampler,
    logits: Any,
    bitmasks: Bitmasks,
    drafted: tuple[Array, Any, Bitmasks, Sampler | None],
    ends_at_stop: bool,
    wanted: tuple[int, LogprobsMode] | None,
) -> tuple[Verdict, list[Logprobs]]:
    draft_tokens, draft_logits, draft_bitmasks, draft_sampler = drafted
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
    draft.ends_at_stop = bool(ends_at_stop)
    requests = [LogprobsRequest(*wanted, vocab) for _ in range(n + 1)] if wanted else []
    pointers = ffi.new("lk_logprobs *[]", [each.c for each in requests]) if wanted else ffi.NULL
    draft.logprobs = pointers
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
    output = [*ffi.unpack(tokens, accepted[0]), token[0]]
    return Verdict(accepted[0], token[0]), list(map(LogprobsRequest.result, requests, output))


def _rows(logits: Any, bitmasks: Bitmasks, name: str, vocab: int, tokens: int, needed: int) -> Rows:
    rows = Rows(logits, bitmasks, name, vocab)
    if len(rows.each) != needed:
        raise ArgumentError(
            f"{tokens} draft tokens need {needed} rows of {name}, not {len(rows.each)}"
        )
    return rows
