"""Our samplers as logits processors.

transformers has no hook for the draw itself. So its loop is run as a greedy one, with a `Draw` as
its only processor, whose scores leave it one token to choose: the one that our sampler drew.
"""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import (
    EosTokenCriteria,
    LogitsProcessorList,
    MaxLengthCriteria,
    StoppingCriteriaList,
)

from .._binding.errors import EmptyError, Error, NanError
from .._config.generation import ids_in
from .._sampling.sampler import Sampler
from ._deferred import Choice
from ._lm_head import Skipper
from ._samplers import Samplers


class Plan(NamedTuple):
    processors: list[Any]  # those of transformers' list that still run, before our samplers
    samplers: Samplers
    normalizes: bool  # whether `output_scores` are to be logprobs
    skipper: Skipper | None


def _one_hot(tokens: list[int], like: torch.Tensor, width: int = 0) -> torch.Tensor:
    """Rows whose argmax is these tokens, on the device of `like`.

    An argmax is quicker the sooner the row ends. NumPy builds it because torch's calls cost more,
    once the model has pushed them out of the CPU's caches.
    """
    chosen = np.zeros((len(tokens), width or max(tokens) + 1), np.float32)
    for index, token in enumerate(tokens):
        chosen[index, token] = 1
    result = torch.from_numpy(chosen)
    return result if like.is_cpu else result.to(like.device)


def _edited(sampler: Sampler, row: Any) -> Any:
    """After bans and penalties. As in transformers, a forced token has 0, others -inf."""
    edited = sampler.edited(row)
    forced = edited == np.inf
    return np.where(forced, np.float32(0), np.float32(-np.inf)) if forced.any() else edited


def _processed(sampler: Sampler, row: Any) -> Any:
    """A row of `output_scores`: its logits as the draw sees them, and -inf for a dropped token."""
    edited = _edited(sampler, row)
    if not sampler.temperature:
        return edited
    with np.errstate(divide="ignore"):
        logprobs = np.log(sampler.distribution(row))
    best = logprobs.argmax()
    return logprobs + (edited[best] / np.float32(sampler.temperature) - logprobs[best])


class SingleProcessor(LogitsProcessorList):
    """transformers' own list would inspect the processor's signature at every step."""

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
        return self[0](input_ids, scores)


class Draw:
    """Runs the processors that were not replaced, and draws a token for each row."""

    def __init__(self, plan: Plan, config: Any) -> None:
        self._plan, self.skipper = plan, plan.skipper
        self._processors = LogitsProcessorList(plan.processors)
        self.samplers: list[Sampler] = []
        self.padded: set[int] = set()  # rows to which the loop appends padding, whatever is drawn
        self.has_ended = False  # on a GPU, the loop may take one more step, which it then drops
        self.latest: list[int] = []  # the tokens of the last step
        wants_scores = config.output_scores and config.return_dict_in_generate
        self.scores: tuple[torch.Tensor, ...] | None = () if wants_scores else None

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if not self.has_ended:
            self.latest = self._tokens(input_ids, scores)
        return _one_hot(self.latest, input_ids)

    def _tokens(self, input_ids: torch.Tensor, scores: torch.Tensor) -> list[int]:
        if self.skipper and (head_rows := self.skipper.rows(scores)):
            return self._tokens_from_hidden_states(input_ids, head_rows, scores, self.skipper)
        if self._processors:
            scores = self._processors(input_ids, scores).float()
        rows = scores.numpy(force=not scores.is_cpu or scores.requires_grad)  # forcing is slow
        self.samplers = self.samplers or self._plan.samplers.for_vocab(rows.shape[1])
        if self.scores is not None:
            shown = torch.from_numpy(rows.copy())
            for index in set(range(len(rows))) - self.padded:
                shown[index] = torch.from_numpy(_processed(self.samplers[index], rows[index]))
            self.scores += ((shown.log_softmax(1) if self._plan.normalizes else shown).to(scores),)
        return [
            0 if index in self.padded else sampler.sample(rows[index], accept=True)
            for index, sampler in enumerate(self.samplers)
        ]

    def _tokens_from_hidden_states(
        self, input_ids: torch.Tensor, rows: list[Any], scores: torch.Tensor, skipper: Skipper
    ) -> list[int]:
        """Any processors here are masks, so a row of zeros shows what they allow."""
        self.samplers = self._plan.samplers.for_vocab(skipper.vocab)
        masks: Any = [None] * len(rows)
        if self._processors:
            masks = self._processors(input_ids, torch.zeros(len(rows), skipper.vocab)).numpy() == 0

        def draw(index: int, sampler: Sampler) -> int:
            try:
                return sampler.sample(rows[index], masks[index], accept=True)
            except (EmptyError, NanError):  # a forced token yields to a bitmask, but not to -inf
                pass
            except Error:
                skipper.weights_changed()
            row = scores[index].numpy(force=True)
            row = row if masks[index] is None else np.where(masks[index], row, np.float32(-np.inf))
            return sampler.sample(row, accept=True)

        return [0 if i in self.padded else draw(i, each) for i, each in enumerate(self.samplers)]


class Verify(Draw):
    """In speculative decoding, the loop keeps a draft for as long as it equals our tokens. So the
    text is the one that the same seed gives with no drafts."""

    def __init__(self, plan: Plan, config: Any, start: int) -> None:
        super().__init__(plan, config)
        self._start, self._most = start, config.max_length - start
        self._stop_tokens = set(ids_in(config.eos_token_id))
        self._drawn: list[int] = []

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """The loop asks about every position of a draft, also those after its first wrong token."""
        drawn = self._drawn
        has_ended = len(drawn) >= self._most or self._stop_tokens.intersection(drawn[-1:])
        if not has_ended and input_ids[0, self._start :].tolist() == drawn:
            drawn += self._tokens(input_ids, scores)
        return _one_hot(drawn[-1:], input_ids, self.samplers[0].vocab).as_subclass(Choice)


class Edit:
    """Our bans and penalties alone. A beam's or a draft's output may change, so it is read anew."""

    def __init__(self, samplers: Samplers, start: int) -> None:
        self._samplers, self._start = samplers, start

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        outputs = input_ids[:, self._start :].numpy(force=True)
        rows = scores.float().numpy(force=True)
        edited = np.full_like(rows, -np.inf)
        for index, sampler in enumerate(self._samplers.for_vocab(rows.shape[1])):
            sampler.rewind(sampler.length - sampler.prompt_length)
            sampler.accept(outputs[index])
            with contextlib.suppress(EmptyError):  # a dead end, which other beams may not share
                edited[index] = _edited(sampler, rows[index])
        return torch.from_numpy(edited).to(scores)


class Criteria(StoppingCriteriaList):
    """transformers' stopping criteria. They see a Draw's scores, and tell it which rows are done.

    The two usual criteria cost more than our draw, so they are asked only when one may hold.
    """

    def __init__(
        self, criteria: list[Any], draw: Draw, input_ids: torch.Tensor, stops_at_repeats: bool
    ) -> None:
        # The loop pads if it sees stop tokens here. That takes time, and a lone row needs none.
        is_lone = len(input_ids) == 1
        super().__init__(
            each for each in criteria if not is_lone or type(each) is not EosTokenCriteria
        )
        self._all, self._draw = StoppingCriteriaList(criteria), draw
        # With no stop token, the loop has nothing to pad with, and lets finished rows go on.
        self._pads = not is_lone and any(hasattr(each, "eos_token_id") for each in criteria)
        self._none_finished = input_ids.new_zeros(len(input_ids), dtype=torch.bool)
        self._finished: set[int] = set()
        self._stop_tokens: set[int] = set()
        self._stops_at_repeats = stops_at_repeats
        # The length from which they are asked at every step. A draft holds tokens we never drew.
        self._ask_from = 0 if isinstance(draw, Verify) or stops_at_repeats else math.inf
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
            return self._none_finished
        finished = self._all(input_ids, self._draw.scores, **keywords)
        if self._stops_at_repeats:
            finished |= finished.new_tensor([each.loop > 0 for each in self._draw.samplers])
        self._finished.update(row for row, done in enumerate(finished.tolist()) if done)
        self._draw.has_ended = len(self._finished) == len(input_ids)
        if self._pads:
            self._draw.padded = self._finished
        return finished
