"""One call of transformers' `generate`, with a sampler for each row.

generate calls its `custom_generate` once, with the prompt, the mask and the stopping criteria as
it has prepared them. All state is made there and ends there, so no call can meet another's, and a
row is finished when those criteria say so. transformers' greedy loop does the rest: the last
processor leaves it one token to choose, which is the one that we drew.
"""

import copy
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import LogitsProcessor, LogitsProcessorList, StoppingCriteriaList
from transformers.integrations import is_deepspeed_zero3_enabled, is_fsdp_managed_module

from ._deferred import states_behind, with_deferred_head
from ._errors import UnsupportedError
from ._generation_config import settings_from_config
from ._head import Head
from ._model_head import NoGainError, head_of, plain_layer
from ._request import Request, lacks_source
from ._sampler import Sampler

# The dense product reads the weights once for a whole batch, and the head reads its index for
# each row. docs/transformers.md has the measurements.
_MOST_ROWS_FOR_HEAD = 32
# It also wins when a step's rows together score more than this share of the vocabulary.
_SHARE_THAT_GAINS = 0.75


class Tripwire(LogitsProcessor):
    """`Decoding` removes this. Any other loop would choose its tokens without our settings."""

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        raise UnsupportedError(
            "custom_generate did not reach transformers' loop; pass all of generate_arguments"
        )


@dataclass(frozen=True)
class Decoding:
    """A `custom_generate`."""

    request: Request
    seed: int | None
    use_head: bool
    more_criteria: list[Any]

    def __call__(
        self,
        model: Any,
        input_ids: torch.Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        inputs_tensor: torch.Tensor,
        **model_kwargs: Any,
    ) -> Any:
        # A pipeline or the caller may have added these after generate_arguments.
        late = ("num_beams", "output_scores")
        settings_from_config({key: getattr(generation_config, key) for key in late})
        seed = int(torch.randint(2**63 - 1, ())) if self.seed is None else self.seed
        prompts = _Prompts(model.config.is_encoder_decoder, input_ids, inputs_tensor, model_kwargs)

        def make_samplers(vocab: int) -> list[Sampler]:
            prepared = {
                "eos_token_id": generation_config.eos_token_id,
                "max_new_tokens": generation_config.max_length - input_ids.shape[1],
            }
            return prompts.samplers(self.request.sampler(vocab, seed, prompts.length, **prepared))

        criteria = _Criteria([*stopping_criteria, *self.more_criteria])
        others = [each for each in logits_processor if not isinstance(each, Tripwire)]
        head = None
        if self.use_head:
            try:
                head = _head_for(model, make_samplers, others, generation_config)
                model = with_deferred_head(model)
            except NoGainError as reason:
                warnings.warn(f"head=True gains nothing here: {reason}", stacklevel=1)
        draw = _Draw(make_samplers, criteria.padded, head)
        greedy = copy.copy(generation_config)
        greedy.do_sample = False
        return model._sample(
            input_ids,
            logits_processor=LogitsProcessorList([*others, draw]),
            stopping_criteria=criteria,
            generation_config=greedy,
            **(_withheld(model, sys._getframe(1).f_locals) | model_kwargs),
        )


def _head_for(
    model: Any, make_samplers: Callable[[int], list[Sampler]], processors: list[Any], config: Any
) -> Head:
    """Builds no index for a call that could not use it."""
    layer = plain_layer(model)
    if processors or config.output_logits:
        raise NoGainError("logits processors and output_logits need whole rows")
    first, *others = make_samplers(layer.out_features)
    if len(others) >= _MOST_ROWS_FOR_HEAD:
        raise NoGainError(f"above {_MOST_ROWS_FOR_HEAD} rows, the dense product is as quick")
    if first.temperature and first.top_k <= 0 and not first.min_p:
        raise NoGainError("sampling without top_k or min_p needs whole rows")
    return head_of(model, layer)


def _withheld(model: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Of its own arguments, generate gives these two to its loops but not to a custom one."""
    synced = arguments["synced_gpus"]
    if synced is None:
        sharded = is_deepspeed_zero3_enabled() or is_fsdp_managed_module(model)
        synced = sharded and torch.distributed.is_initialized()
    return {"streamer": arguments["streamer"], "synced_gpus": synced}


class _Criteria(StoppingCriteriaList):
    """Notes the rows that have finished, to which the loop appends padding whatever is drawn."""

    def __init__(self, criteria: list[Any]) -> None:
        super().__init__(criteria)
        self.padded: set[int] = set()
        # With no stop token, the loop has nothing to pad with, and lets finished rows go on.
        self._pads = any(hasattr(each, "eos_token_id") for each in criteria)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        finished = super().__call__(*arguments, **keywords)
        if self._pads:
            self.padded.update(row for row, done in enumerate(finished.tolist()) if done)
        return finished


class _Prompts:
    """Each row's prompt and source, without the tokens that a mask hides from the model."""

    def __init__(
        self, has_encoder: bool, ids: torch.Tensor, inputs: torch.Tensor, kwargs: dict[str, Any]
    ) -> None:
        mask = kwargs.get("attention_mask")
        self._prompts = _unpadded(
            ids, kwargs.get("decoder_attention_mask") if has_encoder else mask
        )
        self._sources = None
        if inputs.ndim == 2 and not inputs.is_floating_point() and not (inputs < 0).any():
            self._sources = _unpadded(inputs.repeat_interleave(len(ids) // len(inputs), 0), mask)
        # What min_length counts: as in transformers, padding and embeddings too.
        self.length: int = ids.shape[1]
        if not has_encoder and inputs.ndim == 3 and inputs.shape[1] != self.length:
            self.length += inputs.shape[1]

    def samplers(self, template: Sampler) -> list[Sampler]:
        samplers = [template.copy(stream=row) for row in range(len(self._prompts))]
        for sampler, prompt in zip(samplers, self._prompts, strict=True):
            sampler.prompt(prompt)
        if lacks_source(template):
            if self._sources is None:
                keys = "encoder_repetition_penalty or encoder_no_repeat_ngram_size"
                raise UnsupportedError(f"{keys} needs input_ids")
            for sampler, source in zip(samplers, self._sources, strict=True):
                sampler.source = source
        return samplers


def _unpadded(ids: torch.Tensor, mask: torch.Tensor | None) -> list[Any]:
    """A mask may start before the ids, at tokens that are in a cache or are only embeddings."""
    rows = ids.numpy(force=True)
    if mask is None or mask.shape[1] < ids.shape[1]:
        return list(rows)
    shown = (mask[:, mask.shape[1] - ids.shape[1] :] != 0).numpy(force=True)
    return [row[keep] for row, keep in zip(rows, shown, strict=True)]


class _Draw(LogitsProcessor):
    """Makes its samplers at the first step, which tells the size of the vocabulary."""

    def __init__(
        self, make_samplers: Callable[[int], list[Sampler]], padded: set[int], head: Head | None
    ) -> None:
        self._make_samplers, self._padded, self._head = make_samplers, padded, head
        self._samplers: list[Sampler] = []
        self._credit = 1.0  # in whole rows: how much more the head may score before it gives way

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if self._head and self._credit >= 0 and (states := states_behind(scores)) is not None:
            rows = [self._head.row(state) for state in states]
            tokens = self._draw(rows)
            self._credit += _SHARE_THAT_GAINS - sum(row.scored for row in rows) / self._head.vocab
        else:
            tokens = self._draw(scores.float().numpy(force=True))
        # Only an argmax reads this, and it is quicker the sooner the row ends. NumPy builds it
        # because torch's calls cost more, once the model has pushed them out of the caches.
        chosen = np.zeros((len(tokens), max(tokens) + 1), np.float32)
        for index, token in enumerate(tokens):
            chosen[index, token] = 1
        result = torch.from_numpy(chosen)
        return result if input_ids.is_cpu else result.to(input_ids.device)

    def _draw(self, rows: Any) -> list[int]:
        self._samplers = self._samplers or self._make_samplers(len(rows[0]))
        return [
            0 if index in self._padded else sampler.sample(row, accept=True)
            for index, (sampler, row) in enumerate(zip(self._samplers, rows, strict=True))
        ]
