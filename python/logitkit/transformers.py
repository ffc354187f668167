"""Our sampler inside transformers' `generate`.

    from logitkit.transformers import generate
    output = generate(model, **inputs, do_sample=True, top_p=0.9, dry_multiplier=0.8)

It uses public hooks only: transformers runs its greedy loop with its own processors off, and
the last processor leaves it one token to choose, which is the one that we drew.
"""

from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig, LogitsProcessor, LogitsProcessorList

from ._errors import ArgumentError, UnsupportedError, whole
from ._generation_config import entries, governs_sampling, settings_from_config
from ._sampler import Sampler
from ._settings import SETTINGS

__all__ = ["generate", "generate_arguments"]

_TEXT_INPUTS = (
    "inputs",
    "input_ids",
    "inputs_embeds",
    "attention_mask",
    "token_type_ids",
    "position_ids",
    "decoder_input_ids",
    "decoder_attention_mask",
)


def generate(model: Any, inputs: Any = None, generation_config: Any = None, **kwargs: Any) -> Any:
    """`model.generate`, with our sampler. See `generate_arguments`."""
    return model.generate(**generate_arguments(model, inputs, generation_config, **kwargs))


def generate_arguments(
    model: Any,
    inputs: Any = None,
    generation_config: Any = None,
    *,
    seed: int | None = None,
    **kwargs: Any,
) -> dict[str, Any]:
    """Rewrites the arguments of one call of `model.generate`, so that our sampler draws its tokens.

    Keywords override `generation_config`, which overrides the model's own. Any of a Sampler's
    settings may be among them. Row i draws from stream i of `seed`, which by default comes from
    torch's generator. A setting that we lack raises UnsupportedError.
    """
    for name in ("assistant_model", "custom_generate"):
        if kwargs.get(name) is not None:
            raise UnsupportedError(f"logitkit cannot sample inside a generate that has {name}")
    known = entries(model.generation_config) | entries(generation_config or {})
    stock_keys = vars(GenerationConfig()).keys() | vars(model.generation_config).keys()
    named = {key: kwargs.pop(key) for key in [*kwargs] if key in stock_keys or key in known}
    ours = {key: kwargs.pop(key) for key in [*kwargs] if key in SETTINGS}
    config = known | named
    settings_from_config(config)  # refuses a setting before the model has run
    if config.get("cache_implementation") == "paged":  # that loop would skip our processor
        raise UnsupportedError("logitkit cannot sample with cache_implementation='paged'")

    if inputs is not None:
        kwargs["inputs"] = inputs
    _repeat_rows(kwargs, config.pop("num_return_sequences", None) or 1)
    if seed is None:
        seed = int(torch.randint(2**63 - 1, ()))
    draw = _Draw(config, ours, seed, kwargs, model.config.is_encoder_decoder)
    processors = LogitsProcessorList([*(kwargs.get("logits_processor") or ()), draw])

    left = {key: value for key, value in config.items() if not governs_sampling(key)}
    left.pop("transformers_version", None)
    off = {key: None for key in entries(model.generation_config) if governs_sampling(key)}
    greedy = {"do_sample": False, "num_beams": 1, "num_return_sequences": 1}
    return kwargs | left | off | greedy | {"logits_processor": processors}


def _repeat_rows(kwargs: dict[str, Any], times: int) -> None:
    """transformers refuses num_return_sequences in its greedy loop, so we repeat the inputs."""
    if whole("num_return_sequences", times, 1) == 1:
        return
    for name, value in kwargs.items():
        if name in _TEXT_INPUTS and value is not None:
            kwargs[name] = value.repeat_interleave(times, dim=0)
        elif isinstance(value, torch.Tensor) or name in ("encoder_outputs", "past_key_values"):
            raise UnsupportedError(f"num_return_sequences cannot repeat {name}; repeat the rows")
    if all(kwargs.get(name) is None for name in _TEXT_INPUTS):
        raise UnsupportedError("num_return_sequences needs input_ids")


class _Draw(LogitsProcessor):
    """Has a sampler for each row, made at the first step, when the vocabulary is known."""

    def __init__(
        self,
        config: dict[str, Any],
        overrides: dict[str, Any],
        seed: int,
        inputs: dict[str, Any],
        encoder_decoder: bool,
    ) -> None:
        self._config, self._overrides, self._seed = config, overrides, seed
        self._source: Any = inputs.get("inputs", inputs.get("input_ids"))
        self._mask = inputs.get("decoder_attention_mask" if encoder_decoder else "attention_mask")
        self._embedded = 0  # tokens of the prompt that have no ids
        if not encoder_decoder and self._source is None and "inputs_embeds" in inputs:
            self._embedded, self._mask = inputs["inputs_embeds"].shape[1], None
        elif not encoder_decoder and self._mask is None and self._source is not None:
            self._mask = _implied_mask(self._source, config)
        self._samplers: list[Sampler] = []
        self._drawn: list[int] = []
        self._length = 0

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if not self._samplers:
            self._start(input_ids, scores.shape[-1])
            appended = self._drawn
        elif input_ids.shape == (len(self._samplers), self._length + 1):
            appended = input_ids.numpy(force=True)[:, -1].tolist()
        else:
            raise ArgumentError("the result of generate_arguments serves one call of generate")
        self._length = input_ids.shape[1]

        # Once a row has finished, generate appends padding and not what we drew.
        rows = scores.float().numpy(force=True)
        self._drawn = [
            sampler.sample(row, accept=True) if drawn == last else -1
            for sampler, row, drawn, last in zip(
                self._samplers, rows, self._drawn, appended, strict=True
            )
        ]
        # Only an argmax reads this, and it is quicker the sooner the row ends. NumPy builds it
        # because torch's calls cost more, once the model has pushed them out of the caches.
        chosen = np.zeros((len(rows), max(*self._drawn, 0) + 1), np.float32)
        for row, token in enumerate(self._drawn):
            chosen[row, token] = 1  # generate pads a finished row, whatever this picks
        result = torch.from_numpy(chosen)
        return result if scores.is_cpu else result.to(scores.device)

    def _start(self, input_ids: torch.Tensor, vocab: int) -> None:
        config = self._config
        if "min_tokens" in self._overrides:
            config = config | {"min_tokens": self._overrides["min_tokens"]}
        settings = settings_from_config(config, input_ids.shape[1] + self._embedded)
        template = Sampler(vocab, seed=self._seed, **(settings | self._overrides))
        # The config's suppress_tokens and bad_words_ids hold beside the caller's own lists.
        template.bias = {**settings.get("bias", {}), **(template.bias or {})}
        own_bans = self._overrides.get("banned_sequences") or ()
        template.banned_sequences = [*settings.get("banned_sequences", ()), *own_bans]
        needs_source = template.source_ngram_size and template.source is None
        if needs_source and (self._source is None or self._source.is_floating_point()):
            raise UnsupportedError("encoder_no_repeat_ngram_size needs input_ids")

        for row, prompt in enumerate(input_ids.cpu()):
            sampler = template.copy(stream=row)
            if self._mask is not None:
                sampler.prompt_ignore_length += int((self._mask[row] != 0).int().argmax())
            if needs_source:
                sampler.source = self._source[row].cpu()
            sampler.prompt(prompt)
            self._samplers.append(sampler)
        self._drawn = [0] * len(self._samplers)


def _implied_mask(input_ids: torch.Tensor, config: dict[str, Any]) -> torch.Tensor | None:
    """With no attention mask, generate takes the pad token for padding unless it also stops."""
    pad, stops = config.get("pad_token_id"), config.get("eos_token_id")
    if pad is None or pad in (stops if isinstance(stops, list) else [stops]):
        return None
    return input_ids != pad
