"""Speculative decoding: verifying a draft's tokens against the target model's logits."""

from functools import partial
from typing import Any, NamedTuple

from .._binding import c
from .._binding.arrays import Array, token_ids
from .._binding.c import ffi, lib
from .._binding.errors import ArgumentError, failure
from .._binding.rows import Bitmasks, Row, SeveralRows, c_array, fault_in, read_rows
from .._binding.threads import workspace
from .logprobs import Logprobs, LogprobsMode, LogprobsRequest
from .sampler import Sampler, require_samplers, run_steps

_BAD_DRAFT_SAMPLER = (
    "draft_sampler must be another sampler of that vocab, which has accepted the draft"
)


class Verdict(NamedTuple):
    accepted: int
    """How many of the draft's tokens were accepted."""
    token: int
    """The token that follows them."""


def verify_draft(
    target: Sampler,
    logits: SeveralRows,
    draft_tokens: Array,
    bitmasks: Bitmasks = None,
    *,
    draft_logits: SeveralRows | None = None,
    draft_bitmasks: Bitmasks = None,
    draft_sampler: Sampler | None = None,
    ends_at_stop: bool = False,
    _logprobs: Any = ffi.NULL,
) -> Verdict:
    """Verifies n draft tokens, so that the output follows the target's distribution exactly.

    `target` has not seen the draft, and `logits` is its n + 1 rows. `draft_logits` is the n rows
    that the tokens were drawn from, or None for a deterministic draft. `draft_sampler` drew the
    tokens and has accepted all n. Both samplers end with the accepted tokens and the next one.

    With `ends_at_stop`, an accepted stop token of the target's ends the output, as `token`.
    """
    samplers = require_samplers([target] if draft_sampler is None else [target, draft_sampler])
    tokens = c.pointer(token_ids(draft_tokens, "draft_tokens", target.vocab))
    vocab, n = target.vocab, len(tokens)

    def read(given: Any, masks: Bitmasks, name: str, needed: int) -> list[Row]:
        if len(rows := read_rows(given, masks, name, vocab)) != needed:
            raise ArgumentError(f"{n} draft tokens need {needed} rows of {name}, not {len(rows)}")
        return rows

    rows, draft = read(logits, bitmasks, "logits", n + 1), c.struct("lk_draft", tokens=tokens, n=n)
    if draft_logits is not None:
        rows += read(draft_logits, draft_bitmasks, "draft_logits", n)
    elif draft_bitmasks is not None:
        raise ArgumentError("draft_bitmasks needs draft_logits")
    c_rows = c_array(rows)
    if draft_logits is not None:
        draft.rows, draft.ws = c_rows + n + 1, workspace(vocab, second=True)
    draft.sampler = ffi.NULL if draft_sampler is None else draft_sampler._c
    draft.ends_at_stop, draft.logprobs = bool(ends_at_stop), _logprobs
    accepted, token = ffi.new("size_t *"), ffi.new("int32_t *")
    inputs = target._c, c_rows, workspace(vocab), draft
    if status := run_steps(samplers, rows, partial(lib.lk_verify_draft, *inputs, accepted, token)):
        invalid = "" if draft_sampler is None else _BAD_DRAFT_SAMPLER
        raise failure(status, fault_in(vocab, *rows) or invalid)
    return Verdict(accepted[0], token[0])


def verify_draft_logprobs(
    target: Sampler,
    logits: SeveralRows,
    draft_tokens: Array,
    bitmasks: Bitmasks = None,
    *,
    top_n: int = 0,
    mode: LogprobsMode = "raw",
    **draft: Any,
) -> list[Logprobs]:
    """`verify_draft`, with its keywords: the accepted tokens and the next one, with logprobs."""
    vocab, ids = require_samplers([target])[0].vocab, token_ids(draft_tokens, "draft_tokens")
    requests = [LogprobsRequest(top_n, mode, vocab) for _ in range(len(ids) + 1)]
    pointers = ffi.new("lk_logprobs *[]", [each.c for each in requests])
    accepted, token = verify_draft(target, logits, ids, bitmasks, **draft, _logprobs=pointers)
    return list(map(LogprobsRequest.result, requests, [*ids[:accepted].tolist(), token]))
