"""Makes a sampler for each row of a call, from our settings and the processors that it replaces."""

import warnings
import zlib
from collections.abc import Mapping
from typing import Any

import torch
from transformers import LogitsProcessor

from .._binding import require
from .._config.generation import NEED_SAMPLING, entries, ids_in, settings_from_config
from .._config.precedence import add_settings, ignored_when_greedy, lacks_source
from .._sampling.sampler import Sampler
from .._sampling.settings import SETTINGS
from ._keywords import OUR_KEYS, refuse, turned_on, without


class Handover(LogitsProcessor):
    """Carries our settings in transformers' list of processors to our wrapper of its loop.

    Our wrapper removes it from the list. So if it is ever called, the loop is one that we have not
    wrapped, which would ignore those settings.
    """

    def __init__(self, keywords: Mapping[str, Any], config: Any, inputs: Any, users: Any) -> None:
        refuse(entries(config).keys() & {"preset"}, "from a config")
        in_config = {key: value for key, value in entries(config).items() if key in OUR_KEYS}
        self.settings = in_config | dict(keywords)
        self.on = turned_on(self.settings, bool(config.do_sample))  # the names of those that act
        self.inputs = inputs  # the encoder's, if the model has one
        self.users_processors = list(users or ())

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.refuse_other_loop()
        return scores

    def refuse_other_loop(self) -> None:
        refuse(self.on, "in a decoding loop that is not transformers' usual one")

    def seed(self, model: Any, config: Any) -> int:
        seed = self.settings.get("seed")
        seed = int(torch.randint(2**63 - 1, ())) if seed is None else require.seed(seed)
        # Whisper starts a loop for each stretch of speech and each temperature that it tries.
        if config.do_sample and hasattr(model, "generate_with_fallback"):
            speech = zlib.crc32(self.inputs.float().numpy(force=True).tobytes())
            seed ^= speech ^ hash(config.temperature)
        return seed


class Samplers:
    """A call's samplers. They are made at first use: only the logits tell the vocabulary's size."""

    def __init__(self, loop: Any, replaced: Mapping[str, Any], seed: int = 0) -> None:
        """`replaced` are the settings of transformers' processors that the samplers stand for."""
        handover, config, sampling = loop.handover, loop.config, bool(loop.config.do_sample)
        self._seed, self._inputs, self._length = seed, handover.inputs, loop.input_ids.shape[1]
        self._input_mask = mask = loop.keywords.get("attention_mask")
        if loop.model.config.is_encoder_decoder:
            mask = loop.keywords.get("decoder_attention_mask")
        self._prompts, self._made = _unpadded(loop.input_ids, mask), list[Sampler]()

        ours = {key: value for key, value in handover.settings.items() if key in SETTINGS}
        self._stop_tokens = ids_in(config.eos_token_id)
        if not set(ids_in(ours.pop("stop_tokens", None))) <= set(self._stop_tokens):
            refuse(["stop_tokens"], "from a config, or under a later eos_token_id")
        if not sampling and (unused := ignored_when_greedy(ours)):
            warnings.warn(f"without do_sample=True, greedy decoding ignores {unused}", stacklevel=1)
        if "last_tokens" in handover.on and "length_limit" not in handover.on:
            ours["length_limit"] = config.max_length - self._length
        self._ours = ours if sampling else without(ours, NEED_SAMPLING)
        self._theirs = {"do_sample": sampling, "top_k": 0, **replaced}

    def for_vocab(self, vocab: int) -> list[Sampler]:
        if not self._made or self._made[0].vocab != vocab:
            self._made = self._make(vocab)
        return self._made

    def _make(self, vocab: int) -> list[Sampler]:
        settings = settings_from_config(self._theirs, self._length, vocab=vocab)
        settings["stop_tokens"] = [token for token in self._stop_tokens if 0 <= token < vocab]
        first = Sampler(vocab, seed=self._seed, **settings)
        add_settings(first, self._ours)
        samplers = [first, *(first.copy(stream=row) for row in range(1, len(self._prompts)))]
        for sampler, prompt in zip(samplers, self._prompts, strict=True):
            sampler.prompt(prompt)
        if lacks_source(first):
            inputs = self._inputs
            if inputs is None or inputs.ndim != 2 or inputs.is_floating_point() or inputs.min() < 0:
                refuse(["source_ngram_size", "source_repetition_penalty"], "without input_ids")
            sources = inputs.repeat_interleave(len(samplers) // len(inputs), 0)
            for sampler, source in zip(samplers, _unpadded(sources, self._input_mask), strict=True):
                sampler.source = source
        return samplers


def _unpadded(ids: torch.Tensor, mask: Any) -> list[Any]:
    """A mask may start before the ids, at tokens that are in a KV cache or are only embeddings."""
    rows = ids.numpy(force=True)
    if getattr(mask, "ndim", 0) != 2 or len(mask) != len(ids) or mask.shape[1] < ids.shape[1]:
        return list(rows)
    shown = (mask[:, mask.shape[1] - ids.shape[1] :] != 0).numpy(force=True)
    return [row[keep] for row, keep in zip(rows, shown, strict=True)]
