"""Our samplers as the last processor of transformers' greedy loop.

It leaves that loop one token to choose, which is the one that we drew.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from transformers import (
    EosTokenCriteria,
    LogitsProcessorList,
    MaxLengthCriteria,
    StoppingCriteriaList,
)

from .._sampling.head import Head
from .._sampling.sampler import Sampler
from ._deferred import states_behind

MakeSamplers = Callable[[int], list[Sampler]]  # one for each row, from the vocabulary's size

# The dense product wins when a step's rows together score more than this share of the vocabulary.
_SHARE_THAT_GAINS = 0.75


def choosing(tokens: list[int], like: torch.Tensor, width: int = 0) -> torch.Tensor:
    """Rows whose argmax is these tokens, on the device of `like`.

    An argmax is quicker the sooner the row ends. NumPy builds it because torch's calls cost more,
    once the model has pushed them out of the caches.
    """
    chosen = np.zeros((len(tokens), width or max(tokens) + 1), np.float32)
    for index, token in enumerate(tokens):
        chosen[index, token] = 1
    result = torch.from_numpy(chosen)
    return result if like.is_cpu else result.to(like.device)


def processed(sampler: Sampler, row: Any) -> Any:
    """A row of `output_scores`: its logits as the draw sees them, and -inf for a dropped token."""
    edited = np.nan_to_num(sampler.edited(row), posinf=0, neginf=-np.inf)  # a forced token has 0
    if not sampler.temperature:
        return edited
    with np.errstate(divide="ignore"):
        logprobs = np.log(sampler.distribution(row))
    best = logprobs.argmax()
    return logprobs + (edited[best] / np.float32(sampler.temperature) - logprobs[best])


class Only(LogitsProcessorList):
    """A list of one processor. Stock's would inspect its signature at every step."""

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
        return self[0](input_ids, scores)


class Draw:
    """Runs the caller's processors, and draws. The first step tells the size of the vocabulary."""

    has_drafts = False  # with them, the loop may ask its criteria about tokens that we never drew

    def __init__(
        self, others: list[Any], make_samplers: MakeSamplers, config: Any, head: Head | None = None
    ) -> None:
        self._others = LogitsProcessorList(others)
        self.padded: set[int] = set()  # rows to which the loop appends padding, whatever is drawn
        self.has_ended = False  # on a GPU, the loop may take one more step, which it then drops
        self.latest: list[int] = []  # the tokens of the last step
        self.scores: tuple[torch.Tensor, ...] | None = () if config.output_scores else None
        self._make_samplers, self._head = make_samplers, head
        self._renormalize = config.renormalize_logits
        self._samplers: list[Sampler] = []
        self._is_plain = False
        self._credit = 1.0  # in whole rows: how much more the head may score before it gives way

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        tokens = self.latest if self.has_ended else self.tokens(input_ids, scores)
        return choosing(tokens, input_ids)

    def tokens(self, input_ids: torch.Tensor, scores: torch.Tensor) -> list[int]:
        if self._head and self._credit >= 0 and (states := states_behind(scores)) is not None:
            screened = [self._head.row(state) for state in states]
            tokens = self._draw(screened)
            scored = sum(row.scored for row in screened)
            self._credit += _SHARE_THAT_GAINS - scored / self._head.vocab
            return tokens
        if self._others:
            scores = self._others(input_ids, scores).float()
        rows = scores.numpy(force=not scores.is_cpu or scores.requires_grad)  # forcing is slow
        if self.scores is not None:
            shown = torch.from_numpy(np.stack(self._each(rows, processed, lambda row: row)))
            self.scores += ((shown.log_softmax(1) if self._renormalize else shown).to(scores),)
        return self._plain_best(rows) or self._draw(rows)

    def _plain_best(self, rows: Any) -> list[int] | None:
        """Plain greedy decoding. On cold caches, entering a sampler costs more than its step."""
        if self._is_plain:
            best: list[int] = rows.argmax(1).tolist()
            if all(map(math.isfinite, map(rows.item, range(len(best)), best))):
                self.latest = best
                return self.latest
        return None

    def _draw(self, rows: Any) -> list[int]:
        self.latest = self._each(rows, functools.partial(Sampler.sample, accept=True), lambda _: 0)
        return self.latest

    def _each(self, rows: Any, live: Callable[..., Any], padded: Callable[..., Any]) -> list[Any]:
        if not self._samplers:
            self._samplers = self._make_samplers(len(rows[0]))
            self._is_plain = self._samplers[0].settings == {"temperature": 0}
        return [
            padded(rows[index]) if index in self.padded else live(sampler, rows[index])
            for index, sampler in enumerate(self._samplers)
        ]


class Criteria(StoppingCriteriaList):
    """Tells a Draw which rows have finished, and shows the criteria its scores.

    Stock's two usual criteria cost more than our draw, so they are asked only when one may hold.
    """

    def __init__(self, criteria: list[Any], draw: Draw, input_ids: torch.Tensor) -> None:
        # The loop pads if it sees stop tokens here. That takes time, and a lone row needs none.
        is_lone = len(input_ids) == 1
        super().__init__(
            each for each in criteria if not is_lone or type(each) is not EosTokenCriteria
        )
        self._all, self._draw = StoppingCriteriaList(criteria), draw
        # With no stop token, the loop has nothing to pad with, and lets finished rows go on.
        self._pads = not is_lone and any(hasattr(each, "eos_token_id") for each in criteria)
        self._no_row = input_ids.new_zeros(len(input_ids), dtype=torch.bool)
        self._finished: set[int] = set()
        self._stop_tokens: set[int] = set()
        self._ask_from = 0 if draw.has_drafts else math.inf  # a length
        for each in criteria:
            if type(each) is EosTokenCriteria:
                self._stop_tokens.update(each.eos_token_id.flatten().tolist())
            elif type(each) is MaxLengthCriteria:
                warns_from = each.max_position_embeddings or math.inf
                self._ask_from = min(self._ask_from, each.max_length, warns_from)
            else:
                self._ask_from = 0

    def __call__(self, input_ids: torch.Tensor, scores: Any, **keywords: Any) -> Any:
        if input_ids.shape[1] < self._ask_from and self._stop_tokens.isdisjoint(self._draw.latest):
            return self._no_row
        finished = self._all(input_ids, self._draw.scores, **keywords)
        self._finished.update(row for row, done in enumerate(finished.tolist()) if done)
        self._draw.has_ended = len(self._finished) == len(input_ids)
        if self._pads:
            self._draw.padded = self._finished
        return finished
