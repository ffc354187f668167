"""Our sampler inside transformers' loop for assistants and prompt look-up.

That loop keeps a draft for as long as it equals our tokens. So the text is the one that the same
seed gives with no drafts, whatever they are.
"""

import copy
from typing import Any

import torch
from transformers import LogitsProcessorList
from transformers.generation.candidate_generator import (
    AssistedCandidateGeneratorDifferentTokenizers,
)

from .._config.generation import ids_in
from .._sampling.sampler import Sampler
from ._drawing import Draw, MakeSamplers, choosing


class Verify(Draw):
    """The loop asks about every position of a draft, also those after its first wrong token."""

    has_drafts = True

    def __init__(
        self, others: list[Any], make_samplers: MakeSamplers, config: Any, start: int
    ) -> None:
        super().__init__(others, make_samplers, config)
        self._start, self._room = start, config.max_length - start
        self._stop_tokens = set(ids_in(config.eos_token_id))
        self._drawn: list[int] = []

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        drawn = self._drawn
        has_ended = len(drawn) >= self._room or self._stop_tokens.intersection(drawn[-1:])
        if has_ended or input_ids[0, self._start :].tolist() != drawn:
            return scores
        drawn += self.tokens(input_ids, scores)
        return choosing(drawn[-1:], scores, scores.shape[1])


def with_own_drafts(model: Any, processors: list[Any]) -> Any:
    """A shallow copy whose drafts get these processors. The loop would give them its own."""
    twin = copy.copy(model)
    own = {"logits_processor": LogitsProcessorList(processors)}

    def drafts(**given: Any) -> Any:
        source = model._get_candidate_generator(**given | own)
        if type(source) is AssistedCandidateGeneratorDifferentTokenizers:
            source.__class__ = _OtherTokenizer
        return source

    twin._get_candidate_generator = drafts
    return twin


class _OtherTokenizer(AssistedCandidateGeneratorDifferentTokenizers):
    """Stock crops the assistant's cache by a count of the target's tokens, which may leave the
    assistant no token to read."""

    def _update_past_and_masks(self, input_ids: torch.Tensor, *more: Any, **keywords: Any) -> Any:
        has_cache = super()._update_past_and_masks(input_ids, *more, **keywords)
        cache = self.assistant_kwargs.get("cache")
        if cache is not None and (excess := cache.get_seq_length() - input_ids.shape[1] + 1) > 0:
            cache.crop(-excess)
        return has_cache


class Edit:
    """Our bans and edits as a processor, so that a draft proposes what they favour."""

    def __init__(self, make_samplers: MakeSamplers, start: int) -> None:
        self._make_samplers, self._start = make_samplers, start
        self._sampler: Sampler | None = None

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self._sampler = sampler = self._sampler or self._make_samplers(scores.shape[1])[0]
        sampler.rewind(sampler.length - sampler.prompt_length)
        sampler.accept(input_ids[0, self._start :].tolist())
        edited = torch.from_numpy(sampler.edited(scores[0].numpy(force=True)))
        return edited.nan_to_num(posinf=0, neginf=-torch.inf)[None].to(scores)
