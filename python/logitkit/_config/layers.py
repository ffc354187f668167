"""Which setting wins: the caller's own, then presets, then a config or a request."""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from .._binding.errors import choice, listed
from .._binding.library import PARAMETERS, PRESETS, STAGES
from .._sampling.sampler import Sampler
from .generation import NEED_SAMPLING


def over_presets(presets: str | Iterable[str] | None, own: Mapping[str, Any]) -> dict[str, Any]:
    """What the presets set, in their order, with the caller's own settings on top."""
    settings: dict[str, Any] = {}
    names = [presets] if isinstance(presets, str) else listed("preset", presets or (), "names")
    for name in names:
        settings |= _preset(choice("preset", name, PRESETS))
    return settings | dict(own)


@functools.cache
def _preset(index: int) -> dict[str, Any]:
    """A preset also sets some defaults. Two samplers that differ in all else show which."""
    unusual: dict[str, Any] = {
        name: each.greatest if each.default == each.least else each.least
        for name, each in PARAMETERS.items()
    }
    usual, other = Sampler(1, preset=PRESETS[index]), Sampler(1, order=STAGES[::-1], **unusual)
    other.preset(PRESETS[index])
    values = {name: getattr(usual, name) for name in (*PARAMETERS, "order")}
    return {name: value for name, value in values.items() if value == getattr(other, name)}


def set_over_config(sampler: Sampler, settings: Mapping[str, Any]) -> None:
    """`sampler.set`, except that biases and banned sequences join those that it has."""
    joined = settings.keys() & {"bias", "banned_sequences", "sequence_bias"}
    before = {name: had for name in joined if (had := getattr(sampler, name))}
    sampler.set(**settings)
    for name, had in before.items():
        new = getattr(sampler, name)
        if name == "bias":
            sampler.bias = summed([*had.items(), *(new or {}).items()])
        else:
            setattr(sampler, name, [*had, *(new or ())])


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
