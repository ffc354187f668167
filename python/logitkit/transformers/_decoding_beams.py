"""Beam search inside transformers' `generate`, with a BeamSearch for each input.

transformers' greedy loop runs the model, on `num_beams` rows for each input. At each step we move
those rows, and the cache, to the beams that go on.
"""

import copy
import math
from typing import Any

import numpy as np
import torch
from transformers import LogitsProcessorList, MaxLengthCriteria, StoppingCriteriaList
from transformers.generation import utils

from .._config.generation import ids_in
from .._sampling.beams import BeamSearch, Hypothesis
from .._sampling.sampler import Sampler
from .._sampling.stages import Stage, Survivors
from ._drawing import MakeSamplers, Only, choosing

_NONE = Hypothesis([], -math.inf, -math.inf, stopped=False)


def search(
    model: Any,
    input_ids: torch.Tensor,
    others: list[Any],
    make_samplers: MakeSamplers,
    config: Any,
    **model_kwargs: Any,
) -> Any:
    """What transformers' beam search returns."""
    step = _Step(model, others, make_samplers, config, config.max_length - input_ids.shape[1])
    twin = copy.copy(model)
    twin._update_model_kwargs_for_generation = step.note_model_kwargs
    greedy = copy.copy(config)
    greedy.output_scores, greedy.disable_compile = False, True  # a compiled cache cannot move
    # On a GPU, the loop may take a step after the last, but none past a length that it sees here.
    criteria = StoppingCriteriaList([step.are_done, MaxLengthCriteria(config.max_length)])
    output = twin._sample(input_ids.clone(), Only([step]), criteria, greedy, **model_kwargs)

    count = config.num_return_sequences
    best = [(each, found) for each in step.searches for found in each.best(count)]
    added = _stacked([found.tokens for _, found in best], _filler(config)).to(input_ids)
    sequences = torch.cat([input_ids[:: config.num_beams].repeat_interleave(count, 0), added], 1)
    if not config.return_dict_in_generate:
        return sequences
    indices = _stacked([each.rows_of(found.tokens)[:-1] for each, found in best], -1)
    fields = {"sequences": sequences, "beam_indices": indices.to(input_ids.device, torch.int32)}
    if config.output_scores:
        totals = torch.tensor([found.score for _, found in best], device=input_ids.device)
        fields |= {"sequences_scores": totals, "scores": tuple(step.scores)}
    if model.config.is_encoder_decoder:
        return utils.GenerateBeamEncoderDecoderOutput(**{**output, **fields})
    return utils.GenerateBeamDecoderOnlyOutput(**{**output, **fields})


def _filler(config: Any) -> int:
    """As in transformers, whose beams pad with the stop token if the pad token is 0."""
    stop_tokens = ids_in(config.eos_token_id)
    return (sum(ids_in(config.pad_token_id)) or stop_tokens[0]) if stop_tokens else -1


def _stacked(lists: list[list[int]], filler: int) -> torch.Tensor:
    length = max(map(len, lists))
    return torch.tensor([each + [filler] * (length - len(each)) for each in lists])


class _Search:
    """One input's search, on the rows from `first`."""

    def __init__(self, sampler: Sampler, config: Any, room: int, first: int, edits: bool) -> None:
        self._sampler, self._first, self._width = sampler.copy(), first, config.num_beams
        self._renormalize = config.renormalize_logits
        self._moves: list[dict[tuple[int, int], int]] = []  # each step's (row, token) -> next row
        self._changes: Any = None
        if edits:
            sampler.stages = [*(sampler.stages or ()), Stage("logits_processor", self._change)]
        self.beams = BeamSearch(
            sampler,
            width=self._width,
            max_tokens=room,
            length_penalty=config.length_penalty,
            early_stopping=config.early_stopping,
        )
        self._live = 1

    def advance(self, rows: Any, changes: Any) -> list[tuple[int, int]]:
        """For each of its rows, the row and the token that it goes on from."""
        moves = []
        if self._live:
            self._changes = changes
            parents, tokens = self.beams.advance(rows[self._first : self._first + self._live])
            moves = list(zip((parents + self._first).tolist(), tokens.tolist(), strict=True))
            self._moves.append({move: self._first + beam for beam, move in enumerate(moves)})
            self._live = len(moves)
        spare = moves[0] if moves else (self._first, 0)
        return moves + [spare] * (self._width - len(moves))

    def _change(self, survivors: Survivors) -> None:
        """Adds what the caller's processors did. Done to the row, the search would normalise it."""
        if not survivors.forced:
            row = self.rows_of(survivors.history(len(self._moves)).tolist())[-1]
            survivors.logits += self._changes[row, survivors.ids]
            if self._renormalize and survivors.logits.max() > -np.inf:
                survivors.logits = torch.from_numpy(survivors.logits).log_softmax(0).numpy()

    def rows_of(self, tokens: list[int]) -> list[int]:
        """The row that held these tokens' beam before each, and after the last if it went on."""
        rows = [self._first]
        for moves, token in zip(self._moves, tokens, strict=False):
            rows.append(moves.get((rows[-1], token), -1))
        return rows

    def edit(self, logprobs: Any) -> None:
        """Applies each live beam's bans and edits to its row, for `output_scores`."""
        for row, beam in enumerate(self.beams.live, self._first):
            self._sampler.accept(beam.tokens)
            edited = self._sampler.edited(logprobs[row])
            logprobs[row] = np.nan_to_num(edited, posinf=0, neginf=-np.inf)
            self._sampler.rewind(len(beam.tokens))

    def best(self, count: int) -> list[Hypothesis]:
        return (self.beams.finished + [_NONE] * count)[:count]


class _Step:
    """The loop's processor. It holds the caller's, which act on log-probabilities."""

    def __init__(
        self, model: Any, others: list[Any], make_samplers: MakeSamplers, config: Any, room: int
    ) -> None:
        self._others = LogitsProcessorList(others)
        self.searches: list[_Search] = []
        self.scores: list[torch.Tensor] = []
        self._model, self._make_samplers = model, make_samplers
        self._config, self._room = config, room
        self._edits = bool(others or config.renormalize_logits)
        self._model_kwargs: dict[str, Any] = {}

    def note_model_kwargs(self, *arguments: Any, **keywords: Any) -> Any:
        """They hold the cache, which some models make only in their first pass."""
        self._model_kwargs = self._model._update_model_kwargs_for_generation(*arguments, **keywords)
        return self._model_kwargs

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.searches = self.searches or self._start(scores.shape[1])
        if all(each.beams.done for each in self.searches):
            return scores  # the loop drops this step
        changes = None
        if self._edits:
            scores = scores.log_softmax(1)
            changes = (self._others(input_ids, scores.clone()) - scores).numpy(force=True)
        if self._config.output_scores:
            self._note_scores(scores, changes)
        rows = scores.numpy(force=True)
        moves = [move for each in self.searches for move in each.advance(rows, changes)]
        self._reorder(input_ids, torch.tensor([row for row, _ in moves], device=input_ids.device))
        return choosing([token for _, token in moves], input_ids)

    def _start(self, vocab: int) -> list[_Search]:
        samplers, config = self._make_samplers(vocab), self._config
        return [
            _Search(samplers[first], config, self._room, first, self._edits)
            for first in range(0, len(samplers), config.num_beams)
        ]

    def _note_scores(self, scores: torch.Tensor, changes: Any) -> None:
        logprobs = scores.log_softmax(1).numpy(force=True)
        for each in self.searches:
            each.edit(logprobs)
        if changes is not None:
            np.add(logprobs, changes, out=logprobs, where=logprobs > -np.inf)
        shown = torch.from_numpy(logprobs).to(scores)
        self.scores.append(shown.log_softmax(1) if self._config.renormalize_logits else shown)

    def _reorder(self, input_ids: torch.Tensor, parents: torch.Tensor) -> None:
        input_ids.copy_(input_ids[parents])
        kwargs = self._model_kwargs
        for name in utils.ALL_CACHE_NAMES:
            if kwargs.get(name) is None:
                continue
            if hasattr(self._model, "_reorder_cache"):
                kwargs[name] = self._model._reorder_cache(kwargs[name], parents)
            else:
                kwargs[name].reorder_cache(parents)
            return

    def are_done(self, input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        done = all(each.beams.done for each in self.searches)
        return torch.full((len(input_ids),), done, device=input_ids.device)
