"""transformers' GenerationConfig as a sampler's settings. This needs no transformers."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from ._errors import ArgumentError, UnsupportedError, nearest, real, whole
from ._library import PARAMETERS

# transformers applies these only with do_sample.
WARPERS = (
    *("temperature", "top_h", "top_k", "top_p", "min_p"),
    *("typical_p", "epsilon_cutoff", "eta_cutoff"),
)
# So do we with every other stage: dynamic temperature or XTC would make greedy text random.
NEED_SAMPLING = (
    *WARPERS,
    "top_n_sigma",
    "xtc_probability",
    "dynatemp_range",
    "mirostat",
    "adaptive_target",
)
_DEFAULT_TOP_K = 50

# transformers skips these unless the value lies strictly between the two bounds.
_ON_BETWEEN = {
    "top_p": (-math.inf, 1),
    "typical_p": (-math.inf, 1),
    "epsilon_cutoff": (0, 1),
    "eta_cutoff": (0, 1),
    "no_repeat_ngram_size": (0, math.inf),
    "encoder_no_repeat_ngram_size": (0, math.inf),
}

# Each is translated below. A key that is named as one of our parameters is that parameter.
_LISTS = ("bad_words_ids", "sequence_bias", "suppress_tokens", "begin_suppress_tokens")
TRANSLATED = (
    *_LISTS,
    "do_sample",
    "encoder_no_repeat_ngram_size",
    "encoder_repetition_penalty",
    "exponential_decay_length_penalty",
    "forced_bos_token_id",
    "forced_eos_token_id",
    "min_length",
    "min_new_tokens",
    "renormalize_logits",  # changes no token
)

# These govern the model, the loop, or a method that another key turns on.
# fmt: off
_NOT_SAMPLING = frozenset((
    "max_length", "max_new_tokens", "max_time", "stop_strings", "num_return_sequences",
    "bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id",
    "use_cache", "cache_implementation", "cache_config", "max_cache_len", "prefill_chunk_size",
    "compile_config", "disable_compile", "continuous_batching_config", "low_memory",
    "output_attentions", "output_hidden_states", "output_logits", "return_dict_in_generate",
    "early_stopping", "length_penalty", "num_assistant_tokens", "num_assistant_tokens_schedule",
    "assistant_confidence_threshold", "assistant_lookbehind", "target_lookbehind",
    "max_matching_ngram_size", "transformers_version",
))
# fmt: on

# Any other key is refused, unless it is None or has a value that turns it off.
_OFF: dict[str, Any] = {
    "num_beams": 1,
    "num_beam_groups": 1,
    "guidance_scale": 1,
    "diversity_penalty": 0,
    "penalty_alpha": 0,
}
_INSTEAD = {
    "num_beams": "see logitkit.BeamSearch",
    "guidance_scale": "see logitkit.guidance",
    "penalty_alpha": "see logitkit.contrastive_search",
    "dola_layers": "see logitkit.dola",
    "output_scores": "use output_logits",
    "remove_invalid_values": "use skip_nan",
}


def entries(config: Any) -> dict[str, Any]:
    """What a GenerationConfig or a dict sets."""
    items = config.items() if isinstance(config, Mapping) else vars(config).items()
    return {key: value for key, value in items if value is not None and not key.startswith("_")}


def _plain(value: Any) -> Any:
    """Tensors, arrays, tuples, sets and ranges as Python's numbers and lists."""
    if hasattr(value, "tolist"):
        return value.tolist()
    is_list = isinstance(value, list | tuple | set | frozenset | range)
    return [_plain(each) for each in value] if is_list else value


def ids_in(value: Any) -> list[int]:
    """None, one id or several, as a list."""
    ids = _plain(value)
    return ids if isinstance(ids, list) else [] if ids is None else [ids]


def governs_sampling(key: str) -> bool:
    return key not in _NOT_SAMPLING


def settings_from_config(
    config: Any, prompt_length: int = 0, *, vocab: int | None = None
) -> dict[str, Any]:
    """A Sampler's keywords for a GenerationConfig, or for the dict in a generation_config.json.

    As in transformers, it is greedy without do_sample, top_k is 50 unless set, min_length counts
    the prompt, and a suppressed or stop token outside `vocab` is ignored. With
    encoder_no_repeat_ngram_size or encoder_repetition_penalty, the caller sets the sampler's
    `source`. forced_eos_token_id ends at max_new_tokens or max_length; without those, the caller
    sets `length_limit`. A setting that would change tokens and has no counterpart here raises
    UnsupportedError.
    """
    given = {key: _plain(value) for key, value in entries(config).items()}
    for key, value in given.items():
        _refuse_unless_supported(key, value)
        if key in _LISTS and not isinstance(value, list | Mapping):
            raise TypeError(f"{key} must be a list, not {value!r}")
    given = {key: value for key, value in given.items() if not _is_skipped(key, value)}
    settings = {key: value for key, value in given.items() if key in PARAMETERS}
    if not isinstance(sampling := given.get("do_sample", False), bool):
        raise TypeError(f"do_sample must be true or false, not {sampling!r}")
    if sampling:
        settings.setdefault("top_k", _DEFAULT_TOP_K)
    else:
        settings = {key: value for key, value in settings.items() if key not in NEED_SAMPLING}
        settings["temperature"] = 0

    stop_tokens = _within(vocab, ids_in(given.get("eos_token_id")))
    length_key = "min_new_tokens" if "min_new_tokens" in given else "min_length"
    least = whole(length_key, given.get(length_key, 0), -(2**63))
    least -= prompt_length if length_key == "min_length" else 0
    settings.setdefault("min_tokens", max(least, 0))
    suppressed = _within(vocab, given.get("suppress_tokens", []))
    settings = (
        _source_penalty(given) | _stop_decay(given) | _forced(given, prompt_length) | settings
    )
    reads_stops = settings["min_tokens"] or settings.get("stop_decay_factor", 1) != 1
    singles, longer = _biases(given.get("sequence_bias", []))
    translated = {
        "stop_tokens": stop_tokens if reads_stops else None,
        "source_ngram_size": given.get("encoder_no_repeat_ngram_size"),
        "banned_sequences": _bad_words(given.get("bad_words_ids", []), stop_tokens),
        "bias": singles | dict.fromkeys(suppressed, -math.inf),
        "sequence_bias": longer,
        "begin_suppress_tokens": _within(vocab, given.get("begin_suppress_tokens", [])),
    }
    if not settings["min_tokens"]:
        del settings["min_tokens"]
    return settings | {key: value for key, value in translated.items() if value}


def _is_skipped(key: str, value: Any) -> bool:
    if key not in _ON_BETWEEN:
        return False
    low, high = _ON_BETWEEN[key]
    return real(key, value) <= low or value >= high


def _within(vocab: int | None, ids: Iterable[Any]) -> list[Any]:
    """What is no integer stays, for the sampler to refuse."""
    return [each for each in ids if not (vocab and type(each) is int) or 0 <= each < vocab]


def _refuse_unless_supported(key: str, value: Any) -> None:
    if key in PARAMETERS or key in TRANSLATED or key in _NOT_SAMPLING:
        return
    if value is False or (isinstance(value, list) and not value):
        return
    if key in _OFF and value == _OFF[key]:
        return
    advice = _INSTEAD.get(key, "remove it, or set it to None")
    if key not in _INSTEAD and (question := nearest(key, [*PARAMETERS, *TRANSLATED])):
        advice += f", or {question}"
    raise UnsupportedError(f"logitkit does not support the setting {key}={value!r}; {advice}")


def _bad_words(sequences: Any, stop_tokens: list[int]) -> list[Any]:
    """transformers never bans a stop token on its own."""
    return [words for words in sequences if words not in ([stop] for stop in stop_tokens)]


def _biases(sequence_bias: Any) -> tuple[dict[int, float], list[tuple[Any, float]]]:
    """Those of single tokens, and those of longer sequences. Of two for one, the last counts."""
    singles, longer = {}, {}
    for entry in sequence_bias.items() if isinstance(sequence_bias, Mapping) else sequence_bias:
        match entry:
            case [[token], value]:
                singles[token] = real("sequence_bias", value)
            case [[_, _, *_] as tokens, value]:
                longer[tuple(tokens)] = real("sequence_bias", value)
            case _:
                raise ArgumentError(f"sequence_bias needs pairs like [[7], -1.5], not {entry!r}")
    return singles, list(longer.items())


def _source_penalty(given: Mapping[str, Any]) -> dict[str, Any]:
    penalty = real("encoder_repetition_penalty", given.get("encoder_repetition_penalty", 1))
    return {} if penalty == 1 else {"source_repetition_penalty": penalty}


def _stop_decay(given: Mapping[str, Any]) -> dict[str, Any]:
    key = "exponential_decay_length_penalty"
    match given.get(key, []):
        case []:
            return {}
        case [start, factor]:
            return {"stop_decay_start": whole(key, start), "stop_decay_factor": real(key, factor)}
    raise ArgumentError(f"{key} needs a start and a factor, like [15, 1.6], not {given[key]!r}")


def _forced(given: Mapping[str, Any], prompt_length: int) -> dict[str, Any]:
    """transformers forces its first token only after a prompt of one, such as a decoder's start."""
    forced: dict[str, Any] = {}
    if "forced_bos_token_id" in given and prompt_length <= 1:
        if given.get("begin_suppress_tokens"):
            raise UnsupportedError("begin_suppress_tokens cannot follow a forced_bos_token_id")
        forced["forced_tokens"] = [whole("forced_bos_token_id", given["forced_bos_token_id"])]
    if last := {
        whole("forced_eos_token_id", each) for each in ids_in(given.get("forced_eos_token_id"))
    }:
        if len(last) > 1 and given.get("do_sample"):
            raise UnsupportedError("with do_sample, forced_eos_token_id must be one token")
        forced["last_tokens"] = [min(last)]  # greedy takes the lowest of equals
        if "max_new_tokens" in given:
            forced["length_limit"] = whole("max_new_tokens", given["max_new_tokens"])
        elif "max_length" in given:
            forced["length_limit"] = max(
                whole("max_length", given["max_length"]) - prompt_length, 0
            )
    return forced
