"""One call of transformers' `generate`, with a sampler for each row.

generate calls its `custom_generate` once, with the prompt, the mask and the stopping criteria as
it has prepared them. All state is made there and ends there, so no call can meet another's, and a
row is finished when those criteria say so. transformers' own loops then run the model.
"""

import copy
import dataclasses
import sys
import warnings
import zlib
from typing import Any

import torch
from transformers import (
    EosTokenCriteria,
    GenerationConfig,
    LogitsProcessor,
    MaxLengthCriteria,
)
from transformers.integrations import is_deepspeed_zero3_enabled, is_fsdp_managed_module

from .._binding.errors import UnsupportedError, whole
from .._config.generation import WARPERS, entries, refuse, unsupported
from .._config.layers import Request, lacks_source
from .._sampling.head import Head
from .._sampling.sampler import Sampler
from ._decoding_beams import search
from ._decoding_drafts import Edit, Verify, with_own_drafts
from ._deferred import with_deferred_head
from ._drawing import Criteria, Draw, MakeSamplers, Only
from ._model_head import NoGainError, head_of, plain_layer

STOCK_KEYS = frozenset(vars(GenerationConfig()))

# The dense product reads the weights once for a whole batch, and the head reads its index for
# each row. docs/performance.md has the measurements.
_MOST_ROWS_FOR_HEAD = 64


class Tripwire(LogitsProcessor):
    """`Decoding` removes this. Any other loop would choose its tokens without our settings."""

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        raise UnsupportedError(
            "custom_generate did not reach transformers' loop; pass all of generate_arguments"
        )


def sets_its_own_sampling(model: Any) -> bool:
    """Whisper's generate starts a loop for each stretch of speech and each temperature it tries."""
    return hasattr(model, "generate_with_fallback")


@dataclasses.dataclass(frozen=True)
class Decoding:
    """A `custom_generate`."""

    request: Request
    seed: int | None
    use_head: bool
    more_criteria: list[Any]
    tokenizers: dict[str, Any]  # beside a custom_generate, generate loses them
    taken: dict[str, Any]  # what generate was told of the settings that our sampler has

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
        criteria = [*stopping_criteria, *self.more_criteria]
        arguments = sys._getframe(1).f_locals
        self._refuse_late_settings(generation_config, criteria, arguments["stopping_criteria"])
        config = copy.copy(generation_config)
        config.do_sample = False
        config.output_scores = config.output_scores and config.return_dict_in_generate
        withheld = _withheld(model, arguments) | self.tokenizers
        mode = config.get_generation_mode(withheld.get("assistant_model"))
        model._validate_generation_mode(mode, config, withheld)
        prompts = _Prompts(model.config.is_encoder_decoder, input_ids, inputs_tensor, model_kwargs)
        make_samplers = self._maker(model, generation_config, prompts, input_ids.shape[1])
        others = _callers(logits_processor)
        head = self._head(model, mode, make_samplers, others, config)

        model_kwargs["synced_gpus"] = withheld["synced_gpus"]
        if mode == "beam_search":
            return search(model, input_ids, others, make_samplers, config, **model_kwargs)
        if mode == "assisted_generation":
            draw: Draw = Verify(others, make_samplers, config, input_ids.shape[1])
            same_tokens = "assistant_tokenizer" not in withheld
            edits = [Edit(make_samplers, input_ids.shape[1])] if same_tokens else []
            loop = with_own_drafts(model, [*others, *edits])._assisted_decoding
            model_kwargs |= withheld | {"inputs_tensor": inputs_tensor}
        else:
            draw = Draw(others, make_samplers, config, head)
            loop = (with_deferred_head(model) if head else model)._sample
            model_kwargs["streamer"] = withheld.get("streamer")
        config.output_scores = False  # the loop sees only which token was drawn
        output = loop(
            input_ids, Only([draw]), Criteria(criteria, draw, input_ids), config, **model_kwargs
        )
        return output if draw.scores is None else dataclasses.replace(output, scores=draw.scores)

    def _refuse_late_settings(self, config: Any, criteria: list[Any], callers: Any) -> None:
        """A pipeline, the model or the caller may have added some after generate_arguments."""
        if late := [key for key, told in self.taken.items() if getattr(config, key) is not told]:
            raise UnsupportedError(f"give {', '.join(late)} to generate_arguments, not after it")
        found = unsupported({key: getattr(config, key) for key in STOCK_KEYS & {*entries(config)}})
        known = EosTokenCriteria, MaxLengthCriteria
        if config.num_beams > 1 and (callers or not all(type(each) in known for each in criteria)):
            found["num_beams"] = config.num_beams, "beams stop only at a stop token or a length"
        refuse(found)

    def _maker(self, model: Any, config: Any, prompts: "_Prompts", start: int) -> MakeSamplers:
        seed = int(torch.randint(2**63 - 1, ())) if self.seed is None else self.seed
        keys = ["eos_token_id", "num_beams"]
        if sets_its_own_sampling(model):
            keys += ["do_sample", *WARPERS]
            if config.do_sample:  # each stretch and each new try needs numbers of its own
                speech = zlib.crc32(prompts.inputs.float().numpy(force=True).tobytes())
                seed = whole("seed", seed, 0, 2**64 - 1) ^ speech ^ hash(config.temperature)
        prepared = {key: getattr(config, key) for key in keys}
        prepared["max_new_tokens"] = config.max_length - start
        return lambda vocab: prompts.samplers(
            self.request.sampler(vocab, seed, prompts.length, **prepared)
        )

    def _head(self, model: Any, *arguments: Any) -> Head | None:
        try:
            return _head_for(model, *arguments) if self.use_head else None
        except NoGainError as reason:
            warnings.warn(f"head=True gains nothing here: {reason}", stacklevel=1)
            return None


def _callers(processors: list[Any]) -> list[Any]:
    """Ours is the last of the caller's. What generate puts after those is our sampler's work."""
    for place, each in enumerate(processors):
        if isinstance(each, Tripwire):
            return processors[:place]
    return list(processors)


def _head_for(
    model: Any, mode: str, make_samplers: MakeSamplers, processors: list[Any], config: Any
) -> Head:
    """Builds no index for a call that could not use it."""
    layer = plain_layer(model)
    if mode in ("beam_search", "assisted_generation"):
        raise NoGainError("beams and drafts use whole rows")
    if processors or config.output_logits or config.output_scores:
        raise NoGainError("logits processors, output_logits and output_scores need whole rows")
    first, *others = make_samplers(layer.out_features)
    if len(others) >= _MOST_ROWS_FOR_HEAD:
        raise NoGainError(f"above {_MOST_ROWS_FOR_HEAD} rows, the dense product is about as quick")
    if first.temperature and first.top_k <= 0 and not first.min_p:
        raise NoGainError("sampling without top_k or min_p needs whole rows")
    return head_of(model, layer)


def _withheld(model: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Of its own arguments, generate gives these to its loops but not to a custom one."""
    synced = arguments["synced_gpus"]
    if synced is None:
        sharded = is_deepspeed_zero3_enabled() or is_fsdp_managed_module(model)
        synced = sharded and torch.distributed.is_initialized()
    given = entries({name: arguments[name] for name in ("streamer", "assistant_model")})
    return given | {"synced_gpus": synced}


class _Prompts:
    """Each row's prompt and source, without the tokens that a mask hides from the model."""

    def __init__(
        self, has_encoder: bool, ids: torch.Tensor, inputs: torch.Tensor, kwargs: dict[str, Any]
    ) -> None:
        self.inputs, mask = inputs, kwargs.get("attention_mask")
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
