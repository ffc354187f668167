"""Our samplers as logits processors.

`Draw` is the last of a greedy loop, and leaves it one token to choose: the one that we drew.
"""

import contextlib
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

from .._binding.errors import EmptyError, Error, NanError
from .._config.generation import ids_in
from .._sampling.sampler import Sampler
from ._deferred import Choice
from ._model_head import Skipper

MakeSamplers = Callable[[int], list[Sampler]]  # one for each row, from the vocabulary's size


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


def _edited(sampler: Sampler, row: Any) -> Any:
    """The row after bans and edits. As in transformers, forced tokens have 0, and others -inf."""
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


class Only(LogitsProcessorList):
    """A list of one processor. transformers' would inspect its signature at every step."""

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
        return self[0](input_ids, scores)


class Draw:
    """Runs the processors that stay, and draws. The first step tells the size of the vocabulary."""

    has_drafts = False  # with them, the loop may ask its criteria about tokens that we never drew

    def __init__(
        self,
        staying: list[Any],
        make_samplers: MakeSamplers,
        normalize: bool,
        config: Any,
        skipper: Skipper | None,
    ) -> None:
        self._staying = LogitsProcessorList(staying)
        self.samplers: list[Sampler] = []
        self.padded: set[int] = set()  # rows to which the loop appends padding, whatever is drawn
        self.has_ended = False  # on a GPU, the loop may take one more step, which it then drops
        self.latest: list[int] = []  # the tokens of the last step
        wants_scores = config.output_scores and config.return_dict_in_generate
        self.scores: tuple[torch.Tensor, ...] | None = () if wants_scores else None
        self._make_samplers, self._normalize, self._skipper = make_samplers, normalize, skipper

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        tokens = self.latest if self.has_ended else self.tokens(input_ids, scores)
        return choosing(tokens, input_ids)

    def tokens(self, input_ids: torch.Tensor, scores: torch.Tensor) -> list[int]:
        if self._skipper and (screened := self._skipper.rows(scores)):
            return self._draw_screened(input_ids, screened, scores, self._skipper)
        if self._staying:
            scores = self._staying(input_ids, scores).float()
        rows = scores.numpy(force=not scores.is_cpu or scores.requires_grad)  # forcing is slow
        self.samplers = self.samplers or self._make_samplers(rows.shape[1])
        if self.scores is not None:
            shown = torch.from_numpy(rows.copy())
            for index in set(range(len(rows))) - self.padded:
                shown[index] = torch.from_numpy(_processed(self.samplers[index], rows[index]))
            self.scores += ((shown.log_softmax(1) if self._normalize else shown).to(scores),)
        return self._draw(lambda index, sampler: sampler.sample(rows[index], accept=True))

    def _draw_screened(
        self, input_ids: torch.Tensor, rows: list[Any], scores: torch.Tensor, skipper: Skipper
    ) -> list[int]:
        """The processors that stay are masks, so a row of zeros shows what they allow."""
        self.samplers = self.samplers or self._make_samplers(skipper.vocab)
        masks: Any = [None] * len(rows)
        if self._staying:
            masks = self._staying(input_ids, torch.zeros(len(rows), skipper.vocab)).numpy() == 0

        def draw(index: int, sampler: Sampler) -> int:
            try:
                return sampler.sample(rows[index], masks[index], accept=True)
            except (EmptyError, NanError):  # a forced token outranks a mask that is in the row
                pass
            except Error:
                skipper.forget()
            row = scores[index].numpy(force=True)
            row = row if masks[index] is None else np.where(masks[index], row, np.float32(-np.inf))
            return sampler.sample(row, accept=True)

        return self._draw(draw)

    def _draw(self, draw: Callable[[int, Sampler], int]) -> list[int]:
        self.latest = [
            0 if index in self.padded else draw(index, sampler)
            for index, sampler in enumerate(self.samplers)
        ]
        return self.latest


class Verify(Draw):
    """In speculative decoding, the loop keeps a draft for as long as it equals our tokens. So the
    text is the one that the same seed gives with no drafts."""

    has_drafts = True

    def __init__(
        self,
        staying: list[Any],
        make_samplers: MakeSamplers,
        normalize: bool,
        config: Any,
        skipper: Skipper | None,
        start: int,
    ) -> None:
        super().__init__(staying, make_samplers, normalize, config, skipper)
        self._start, self._room = start, config.max_length - start
        self._stop_tokens = set(ids_in(config.eos_token_id))
        self._drawn: list[int] = []

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """The loop asks about every position of a draft, also those after its first wrong token."""
        drawn = self._drawn
        has_ended = len(drawn) >= self._room or self._stop_tokens.intersection(drawn[-1:])
        if not has_ended and input_ids[0, self._start :].tolist() == drawn:
            drawn += self.tokens(input_ids, scores)
        return choosing(drawn[-1:], input_ids, self.samplers[0].vocab).as_subclass(Choice)


class Edit:
    """Our bans and edits alone, for beams and drafts, whose rows may change their past."""

    def __init__(self, make_samplers: MakeSamplers, start: int) -> None:
        self._make_samplers, self._start = make_samplers, start
        self._samplers: list[Sampler] = []

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self._samplers = self._samplers or self._make_samplers(scores.shape[1])
        outputs = input_ids[:, self._start :].numpy(force=True)
        rows = scores.float().numpy(force=True)
        edited = np.full_like(rows, -np.inf)
        for index, sampler in enumerate(self._samplers):
            sampler.rewind(sampler.length - sampler.prompt_length)
            sampler.accept(outputs[index])
            with contextlib.suppress(EmptyError):  # a dead end, which other beams may not share
                edited[index] = _edited(sampler, rows[index])
        return torch.from_numpy(edited).to(scores)


class Criteria(StoppingCriteriaList):
    """Tells a Draw which rows have finished, and shows the criteria its scores.

    The two usual criteria cost more than our draw, so they are asked only when one may hold.
    """

    def __init__(
        self, criteria: list[Any], draw: Draw, input_ids: torch.Tensor, ends_in_loops: bool
    ) -> None:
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
        self._ends_in_loops = ends_in_loops
        self._ask_from = 0 if draw.has_drafts or ends_in_loops else math.inf  # a length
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
        if self._ends_in_loops:
            finished |= finished.new_tensor([each.loop > 0 for each in self._draw.samplers])
        self._finished.update(row for row, done in enumerate(finished.tolist()) if done)
        self._draw.has_ended = len(self._finished) == len(input_ids)
        if self._pads:
            self._draw.padded = self._finished
        return finished
