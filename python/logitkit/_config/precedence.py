"""Which setting wins: the caller's own, then presets, then a config or a request."""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from .._binding import require
from .._binding.library import PARAMETERS, PRESETS, STAGES
from .._sampling.sampler import Sampler
from .._sampling.settings import preset_names
from .generation import NEED_SAMPLING


def with_presets(presets: str | Iterable[str] | None, own: Mapping[str, Any]) -> dict[str, Any]:
    """What the presets set, in their order, with the caller's own settings on top."""
    settings: dict[str, Any] = {}
    for name in preset_names(presets):
        settings |= _preset(PRESETS[require.one_of("preset", name, PRESETS)])
    return settings | dict(own)


@functools.cache
def _preset(name: str) -> dict[str, Any]:
    """All that it sets, even to a default: what two samplers agree on that differed in all else."""
    unusual: dict[str, Any] = {
        key: each.greatest if each.default == each.least else each.least
        for key, each in PARAMETERS.items()
    }
    usual, other = Sampler(1, preset=name), Sampler(1, order=STAGES[::-1], **unusual)
    other.preset(name)
    values = {key: getattr(usual, key) for key in (*PARAMETERS, "order")}
    return {key: value for key, value in values.items() if value == getattr(other, key)}


def add_settings(sampler: Sampler, settings: Mapping[str, Any]) -> None:
    """`sampler.set`, except that biases and banned sequences join those that it has."""
    joined = settings.keys() & {"bias", "banned_sequences", "sequence_bias"}
    before = {name: had for name in joined if (had := getattr(sampler, name))}
    sampler.set(**settings)
    for name, had in before.items():
        if name == "bias":
            sampler.bias = summed([*had.items(), *(sampler.bias or {}).items()])
        else:
            setattr(sampler, name, [*had, *(getattr(sampler, name) or ())])


def lacks_source(sampler: Sampler) -> bool:
    reads = sampler.source_ngram_size or sampler.source_repetition_penalty != 1
    return bool(reads) and sampler.source is None


def ignored_when_greedy(settings: Mapping[str, Any]) -> str:
    """Those of the settings that are on and need sampling, for a warning."""
    return ", ".join(
        f"{key}={value}"
        for key in NEED_SAMPLING
        if (value := settings.get(key)) and value != PARAMETERS[key].default
    )


def summed(biases: Iterable[tuple[int, float]]) -> dict[int, float]:
    """As in the library, the biases of one id add up, and a ban wins over any other."""
    total: dict[int, float] = {}
    for token, value in biases:
        before = total.get(token, 0)
        total[token] = -math.inf if -math.inf in (before, value) else before + value
    return total
