"""A sampler from three layers: a generation config, then presets, then keywords."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from .._binding.errors import listed
from .._binding.library import PARAMETERS
from .._sampling.sampler import Sampler
from .._sampling.settings import SETTINGS
from .generation import NEED_SAMPLING, TRANSLATED, has_beams, settings_from_config

OUR_LISTS = SETTINGS.keys() - PARAMETERS - set(TRANSLATED)  # no generation config has these


class Request:
    """Keywords may be transformers' or ours, and None turns one off. `config` has them applied."""

    def __init__(
        self, config: dict[str, Any], preset: str | list[str] | None, keywords: dict[str, Any]
    ) -> None:
        self._presets = (
            [preset] if isinstance(preset, str) else listed("preset", preset or (), "names")
        )
        self._numbers = [key for key in keywords if key in PARAMETERS]
        self._lists = {key: value for key, value in keywords.items() if key in OUR_LISTS}
        self.config = config | {key: keywords[key] for key in keywords if key not in self._lists}
        if keywords.get("top_k", 0) is None:
            self.config["top_k"] = 0  # left unset, it would be 50
        # Refuses a setting before the model has run, but none that only a short prompt rules out.
        settings_from_config(self.config, prompt_length=2)

    def ignored(self, asked: Mapping[str, Any]) -> str:
        """Names what the presets and these settings ask for in vain, for want of do_sample."""
        if self.config.get("do_sample"):
            return ""
        preset = Sampler(1, preset=self._presets).settings if self._presets else {}
        return needing_sampling(preset | dict(asked))

    def sampler(self, vocab: int, seed: int, prompt_length: int, **prepared: Any) -> Sampler:
        """`prepared` are keys of the config that generate has worked out."""
        config = self.config | prepared
        settings = settings_from_config(config, prompt_length, vocab=vocab)
        sampler = Sampler(vocab, seed=seed, **settings)
        for name in self._presets:
            sampler.preset(name)
        sampler.set(**{key: settings.get(key) for key in self._numbers})
        if not config.get("do_sample"):
            sampler.set(**dict.fromkeys(NEED_SAMPLING))
            sampler.temperature = 1 if has_beams(config) else 0

        sampler.set(**self._lists)
        sampler.stop_tokens = settings.get("stop_tokens")  # the caller's are among them
        if "bias" in self._lists:
            sampler.bias = summed(
                [*settings.get("bias", {}).items(), *(sampler.bias or {}).items()]
            )
        if "banned_sequences" in self._lists:
            own = sampler.banned_sequences or ()
            sampler.banned_sequences = [*settings.get("banned_sequences", ()), *own]
        return sampler


def lacks_source(sampler: Sampler) -> bool:
    reads = sampler.source_ngram_size or sampler.source_repetition_penalty != 1
    return bool(reads) and sampler.source is None


def needing_sampling(settings: Mapping[str, Any]) -> str:
    """Names those of the settings that are on, and that greedy decoding ignores."""
    return ", ".join(
        f"{key}={value}"
        for key in NEED_SAMPLING
        if (value := settings.get(key)) and value != PARAMETERS[key].default
    )


def summed(biases: Iterable[tuple[int, float]]) -> dict[int, float]:
    """As in the library, the values of one id add up, and a ban wins over any other."""
    total: dict[int, float] = {}
    for token, value in biases:
        before = total.get(token, 0)
        total[token] = -math.inf if -math.inf in (before, value) else before + value
    return total
