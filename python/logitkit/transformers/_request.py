"""What a call asks of logitkit, from its keywords to a sampler for each row."""

import functools
import warnings
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessor

from .._binding.errors import UnsupportedError, whole
from .._config.generation import NEED_SAMPLING, entries, ids_in, settings_from_config
from .._config.layers import lacks_source, needing_sampling, set_over_config
from .._sampling.sampler import Sampler
from .._sampling.settings import SETTINGS
from ._drawing import MakeSamplers

THEIR_KEYS = frozenset(vars(GenerationConfig()))
OUR_KEYS = frozenset(SETTINGS.keys() - THEIR_KEYS | {"seed", "head"})
_ONLY_WHEN_SAMPLING = OUR_KEYS & {*NEED_SAMPLING, "seed", "watermark", "order", "min_keep"}


def turned_on(settings: Mapping[str, Any], sampling: bool = True) -> set[str]:
    """Those of our settings that may change a token."""
    defaults = {key: SETTINGS[key].default for key in settings.keys() & SETTINGS.keys()}
    return {
        key
        for key, value in settings.items()
        if value is not None and (defaults.get(key) is None or value != defaults[key])
    } - {"head", *(() if sampling else _ONLY_WHEN_SAMPLING)}


def refuse(names: Iterable[str], where: str) -> None:
    if names := sorted(names):
        off = ", ".join(f"{name}=None" for name in names)
        advice = "; torch.manual_seed seeds it" if "seed" in names else ""
        raise UnsupportedError(
            f"logitkit cannot apply {', '.join(names)} {where}; to go without, set {off}{advice}"
        )


class Handover(LogitsProcessor):
    """Travels in transformers' list of processors to our wrapper of its loop, which takes it out.

    Any other loop calls it as a processor, and would choose its tokens without our settings.
    """

    def __init__(self, keywords: Mapping[str, Any], config: Any, inputs: Any, callers: Any) -> None:
        in_config = {key: value for key, value in entries(config).items() if key in OUR_KEYS}
        refuse(entries(config).keys() & {"preset"}, "from a config")
        self.settings = in_config | dict(keywords)
        self.on = turned_on(self.settings, bool(config.do_sample))
        self.callers = list(callers or ())
        self._inputs = inputs

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.refuse_other_loop()
        return scores

    def refuse_other_loop(self) -> None:
        refuse(self.on, "in a decoding loop that is not transformers' usual one")

    def seed(self, model: Any, config: Any) -> int:
        seed = self.settings.get("seed")
        seed = whole(
            "seed", int(torch.randint(2**63 - 1, ())) if seed is None else seed, 0, 2**64 - 1
        )
        # Whisper starts a loop for each stretch of speech and each temperature that it tries.
        if config.do_sample and hasattr(model, "generate_with_fallback"):
            speech = zlib.crc32(self._inputs.float().numpy(force=True).tobytes())
            seed ^= speech ^ hash(config.temperature)
        return seed

    def sampler_maker(
        self,
        taken: Mapping[str, Any],
        config: Any,
        prompts: "Prompts",
        seed: int = 0,
    ) -> MakeSamplers:
        """`taken` are the settings of the processors that these samplers replace."""
        sampling = bool(config.do_sample)
        ours = {key: value for key, value in self.settings.items() if key in SETTINGS}
        stop_tokens = ids_in(config.eos_token_id)
        if not set(ids_in(ours.pop("stop_tokens", None))) <= set(stop_tokens):
            refuse(["stop_tokens"], "from a config, or under a later eos_token_id")
        if not sampling:
            if unused := needing_sampling(ours):
                message = f"without do_sample=True, greedy decoding ignores {unused}"
                warnings.warn(message, stacklevel=1)
            ours = {key: value for key, value in ours.items() if key not in NEED_SAMPLING}
        if "last_tokens" in self.on and "length_limit" not in self.on:
            ours["length_limit"] = config.max_length - prompts.length
        theirs = {"do_sample": sampling, "top_k": 0, **taken}

        @functools.cache
        def make(vocab: int) -> list[Sampler]:
            settings = settings_from_config(theirs, prompts.length, vocab=vocab)
            settings["stop_tokens"] = [token for token in stop_tokens if 0 <= token < vocab]
            template = Sampler(vocab, seed=seed, **settings)
            set_over_config(template, ours)
            return prompts.samplers(template, self._inputs)

        return make


class Prompts:
    """Each row's prompt and source, without the tokens that a mask hides from the model."""

    def __init__(
        self, model: Any, input_ids: torch.Tensor, model_kwargs: Mapping[str, Any]
    ) -> None:
        self._input_mask = mask = model_kwargs.get("attention_mask")
        if model.config.is_encoder_decoder:
            mask = model_kwargs.get("decoder_attention_mask")
        self._prompts = _unpadded(input_ids, mask)
        self.length: int = input_ids.shape[1]

    def samplers(self, template: Sampler, inputs: Any) -> list[Sampler]:
        samplers = [template, *(template.copy(stream=row) for row in range(1, len(self._prompts)))]
        for sampler, prompt in zip(samplers, self._prompts, strict=True):
            sampler.prompt(prompt)
        if lacks_source(template):
            if inputs is None or inputs.ndim != 2 or inputs.is_floating_point() or inputs.min() < 0:
                refuse(["source_ngram_size", "source_repetition_penalty"], "without input_ids")
            sources = inputs.repeat_interleave(len(samplers) // len(inputs), 0)
            for sampler, source in zip(samplers, _unpadded(sources, self._input_mask), strict=True):
                sampler.source = source
        return samplers


def _unpadded(ids: torch.Tensor, mask: Any) -> list[Any]:
    """A mask may start before the ids, at tokens that are in a cache or are only embeddings."""
    rows = ids.numpy(force=True)
    if getattr(mask, "ndim", 0) != 2 or len(mask) != len(ids) or mask.shape[1] < ids.shape[1]:
        return list(rows)
    shown = (mask[:, mask.shape[1] - ids.shape[1] :] != 0).numpy(force=True)
    return [row[keep] for row, keep in zip(rows, shown, strict=True)]
