"""Reads transformers' logits processors, as the keys of a generation config that would make them.

Only these exact classes are read, and only where transformers built them. Subclasses, a user's
processors and anything else stay in the list, and run as they are.
"""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import transformers

from .._config.generation import WARPERS, ids_in
from ._compat import warn_once

# transformers refuses a temperature of 0, which we take as greedy. This gives the same token.
ZERO_TEMPERATURE = 1e-30


class Prompt(NamedTuple):
    """What a reader needs to know of the call."""

    length: int  # with padding, as transformers counts it
    stop_tokens: list[int]


Settings = dict[str, Any]
Reader = Callable[[Any, Prompt], Settings | None]  # None if our sampler cannot do the same


def _warper(key: str, attribute: str) -> Reader:
    def read(warper: Any, _: Prompt) -> Settings | None:
        value = getattr(warper, attribute)
        if hasattr(value, "dtype"):  # rounded to float32
            value = float(str(np.float32(value.item())))
        is_usual = getattr(warper, "filter_value", -math.inf) == -math.inf
        is_usual &= getattr(warper, "min_tokens_to_keep", 1) == 1
        return {key: 0 if value == ZERO_TEMPERATURE else value} if is_usual else None

    return read


def _on_stop_tokens(read: Reader) -> Reader:
    return lambda it, at: read(it, at) if ids_in(it.eos_token_id) == at.stop_tokens else None


def _forced_first(it: Any, prompt: Prompt) -> Settings | None:
    return {"forced_bos_token_id": it.bos_token_id} if prompt.length else None


def _forced_last(it: Any, _: Prompt) -> Settings | None:
    settings = {"forced_eos_token_id": ids_in(it.eos_token_id), "max_length": it.max_length}
    return settings if len(settings["forced_eos_token_id"]) == 1 else None


def _decay(it: Any, prompt: Prompt) -> Settings | None:
    start, factor = it.regulation_start - prompt.length, it.regulation_factor
    return {"exponential_decay_length_penalty": (start, factor)} if start >= 0 else None


def _suppressed_first(it: Any, prompt: Prompt) -> Settings | None:
    is_first = it.begin_index == prompt.length
    return {"begin_suppress_tokens": it.begin_suppress_tokens} if is_first else None


# In the order in which transformers applies them, which is our sampler's too.
_READERS: dict[str, Reader] = {
    "SequenceBiasLogitsProcessor": lambda it, _: {"sequence_bias": it.sequence_bias},
    "EncoderRepetitionPenaltyLogitsProcessor": lambda it, _: {
        "encoder_repetition_penalty": 1 / it.penalty
    },
    "RepetitionPenaltyLogitsProcessor": lambda it, _: {"repetition_penalty": it.penalty},
    "NoRepeatNGramLogitsProcessor": lambda it, _: {"no_repeat_ngram_size": it.ngram_size},
    "EncoderNoRepeatNGramLogitsProcessor": lambda it, _: {
        "encoder_no_repeat_ngram_size": it.ngram_size
    },
    "NoBadWordsLogitsProcessor": lambda it, _: {"bad_words_ids": list(it.sequence_bias)},
    "MinLengthLogitsProcessor": _on_stop_tokens(lambda it, _: {"min_length": it.min_length}),
    "MinNewTokensLengthLogitsProcessor": _on_stop_tokens(
        lambda it, _: {"min_new_tokens": it.min_new_tokens}
    ),
    "ForcedBOSTokenLogitsProcessor": _forced_first,
    "ForcedEOSTokenLogitsProcessor": _forced_last,
    "ExponentialDecayLengthPenalty": _on_stop_tokens(_decay),
    "SuppressTokensLogitsProcessor": lambda it, _: {"suppress_tokens": it.suppress_tokens},
    "SuppressTokensAtBeginLogitsProcessor": _suppressed_first,
    "TemperatureLogitsWarper": _warper("temperature", "temperature"),
    "TopHLogitsWarper": _warper("top_h", "top_h"),
    "TopKLogitsWarper": _warper("top_k", "top_k"),
    "TopPLogitsWarper": _warper("top_p", "top_p"),
    "MinPLogitsWarper": _warper("min_p", "min_p"),
    "TypicalLogitsWarper": _warper("typical_p", "mass"),
    "EpsilonLogitsWarper": _warper("epsilon_cutoff", "epsilon"),
    "EtaLogitsWarper": _warper("eta_cutoff", "epsilon"),
}
_PLACES = {getattr(transformers, name, name): place for place, name in enumerate(_READERS)}
_FIRST_WARPER = len(_READERS) - len(WARPERS)

# A processor with any other attribute has gained an option that we would ignore.
# fmt: off
_ATTRIBUTES = frozenset((
    "sequence_bias", "length_1_bias", "multi_token_biases", "prepared_bias_variables",
    "bad_word_ids", "penalty", "encoder_input_ids", "prompt_ignore_length", "logits_indices",
    "cu_seq_lens_q", "ngram_size", "batch_size", "generated_ngrams", "min_length", "eos_token_id",
    "prompt_length_to_skip", "min_new_tokens", "bos_token_id", "max_length", "regulation_start",
    "regulation_factor", "suppress_tokens", "begin_suppress_tokens", "begin_index", "temperature",
    "top_h", "top_n", "top_k", "top_p", "min_p", "mass", "epsilon", "filter_value",
    "min_tokens_to_keep",
))
# fmt: on

_MASKS = {
    "xgrammar.contrib.hf.LogitsProcessor",
    "transformers.generation.logits_process.PrefixConstrainedLogitsProcessor",
    "transformers.generation.logits_process.SuppressTokensLogitsProcessor",
    "transformers.generation.logits_process.SuppressTokensAtBeginLogitsProcessor",
}

_BANS = (
    *("no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "bad_words_ids"),
    *("min_length", "min_new_tokens", "begin_suppress_tokens"),
)
# Settings of ours that change how one of transformers' works. They would be lost on a processor
# that was kept, so our sampler replaces that one wherever it stands.
_CHANGES = {
    **dict.fromkeys(
        ("penalty_window", "repetition_counts_prompt", "prompt_ignore_length", "exempt_tokens"),
        ("repetition_penalty",),
    ),
    **dict.fromkeys(("order", "min_keep", "dynatemp_range", "mirostat", "stages"), WARPERS),
    "source": ("encoder_repetition_penalty", "encoder_no_repeat_ngram_size"),
    "bans_yield": _BANS,
}


def is_warper(processor: Any) -> bool:
    return _PLACES.get(type(processor), 0) >= _FIRST_WARPER


def is_mask(processor: Any) -> bool:
    """Whether it does nothing but set logits to -inf, whatever their values."""
    kind = type(processor)
    return f"{kind.__module__}.{kind.__name__}" in _MASKS


def _can_move_past(settings: Settings, processors: list[Any]) -> bool:
    """Whether a setting gives the same after these processors as before them.

    `prefix_allowed_tokens_fn` lifts earlier bans that leave it no token, so bans must stay before.
    """
    has_prefix = any(type(each).__name__.startswith("Prefix") for each in processors)
    blocked = {*WARPERS, "forced_bos_token_id", "forced_eos_token_id"}
    blocked |= {*_BANS, "sequence_bias", "suppress_tokens"} if has_prefix else set()
    return not processors or (all(map(is_mask, processors)) and blocked.isdisjoint(settings))


def _read(processor: Any, prompt: Prompt) -> Settings | None:
    if type(processor) not in _PLACES:
        return None
    name = type(processor).__name__
    try:
        if vars(processor).keys() <= _ATTRIBUTES:
            return _READERS[name](processor, prompt)
    except AttributeError:
        pass
    warn_once(name)
    return None


def split_replaceable(
    processors: list[Any], users: Collection[Any], prompt: Prompt, ours: Collection[str]
) -> tuple[list[Any], Settings]:
    """The processors to keep, and the settings of the last unbroken run that we can replace."""
    changed = {key for name in ours for key in _CHANGES.get(name, ())}
    kept: list[Any] = []
    replaced: Settings = {}
    place = len(_READERS)
    for each in reversed(processors):
        settings = None if any(each is own for own in users) else _read(each, prompt)
        is_in_run = _can_move_past(settings or {}, kept) and _PLACES.get(type(each), place) < place
        if settings is not None and (is_in_run or (changed - replaced.keys()) & settings.keys()):
            replaced |= settings
            place = _PLACES[type(each)]
        else:
            kept.insert(0, each)
    return kept, replaced
