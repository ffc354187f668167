"""transformers' GenerationConfig as a sampler's settings. This needs no transformers."""

import math
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from .._binding import require
from .._binding.errors import ArgumentError, UnsupportedError
from .._binding.library import PARAMETERS

# fmt: off
# transformers applies these only with do_sample.
WARPERS = ("temperature", "top_h", "top_k", "top_p", "min_p", "typical_p", "epsilon_cutoff",
           "eta_cutoff")
# So do we with our other stages: dynamic temperature or XTC would make greedy text random.
NEED_SAMPLING = (*WARPERS, "top_n_sigma", "xtc_probability", "dynatemp_range", "mirostat",
                 "adaptive_target")

# Each is translated below. A key that is named as one of our parameters is that parameter.
_LISTS = ("bad_words_ids", "sequence_bias", "suppress_tokens", "begin_suppress_tokens")
_TRANSLATED = (
    *_LISTS, "do_sample", "encoder_no_repeat_ngram_size", "encoder_repetition_penalty",
    "exponential_decay_length_penalty", "forced_bos_token_id", "forced_eos_token_id", "min_length",
    "min_new_tokens",
)

# These change no token that is drawn: they are about the model, the loop or its output.
_NOT_SAMPLING = frozenset((
    "max_length", "max_new_tokens", "max_time", "stop_strings", "num_return_sequences",
    "bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id",
    "use_cache", "cache_implementation", "cache_config", "max_cache_len", "prefill_chunk_size",
    "compile_config", "disable_compile", "continuous_batching_config", "low_memory",
    "output_attentions", "output_hidden_states", "output_logits", "return_dict_in_generate",
    "early_stopping", "length_penalty", "num_assistant_tokens", "num_assistant_tokens_schedule",
    "assistant_confidence_threshold", "assistant_lookbehind", "target_lookbehind",
    "max_matching_ngram_size", "prompt_lookup_num_tokens", "assistant_early_exit", "is_assistant",
    "use_mtp", "speculation_type", "output_scores", "num_beams", "transformers_version",
    "renormalize_logits",
    # Whisper's
    "alignment_heads", "forced_decoder_ids", "is_multilingual", "lang_to_id", "task_to_id",
    "language", "task", "max_initial_timestamp_index", "no_timestamps_token_id",
    "prev_sot_token_id", "return_timestamps", "compression_ratio_threshold", "logprob_threshold",
    "no_speech_threshold", "condition_on_prev_tokens",
))
# fmt: on

# transformers skips these unless the value lies strictly between the two bounds.
_ON_BETWEEN = {
    "top_p": (-math.inf, 1),
    "typical_p": (-math.inf, 1),
    "epsilon_cutoff": (0, 1),
    "eta_cutoff": (0, 1),
    "no_repeat_ngram_size": (0, math.inf),
    "encoder_no_repeat_ngram_size": (0, math.inf),
}

# Any other key is refused, unless it is None or has a value that turns it off.
_OFF = {"num_beam_groups": 1, "guidance_scale": 1, "diversity_penalty": 0, "penalty_alpha": 0}
_INSTEAD = {
    "guidance_scale": "see logitkit.guidance",
    "penalty_alpha": "see logitkit.contrastive_search",
    "dola_layers": "see logitkit.dola",
    "remove_invalid_values": "use skip_nan",
}


def entries(config: Any) -> dict[str, Any]:
    """What a GenerationConfig or a dict sets."""
    items = config.items() if isinstance(config, Mapping) else vars(config).items()
    return {key: value for key, value in items if value is not None and not key.startswith("_")}


def plain(value: Any) -> Any:
    """Tensors, arrays, tuples, sets and ranges as Python's numbers and lists."""
    if hasattr(value, "tolist"):
        return value.tolist()
    is_list = isinstance(value, list | tuple | set | frozenset | range)
    return [plain(each) for each in value] if is_list else value


def ids_in(value: Any) -> list[int]:
    """None, one id or several, as a list."""
    ids = plain(value)
    return ids if isinstance(ids, list) else [] if ids is None else [ids]


def settings_from_config(
    config: Any, prompt_length: int = 0, *, vocab: int | None = None
) -> dict[str, Any]:
    """A Sampler's keywords for a GenerationConfig, or for the dict in a generation_config.json.

    As in transformers, it is greedy without do_sample, top_k is 50 unless set, min_length counts
    the prompt, and a suppressed or stop token outside `vocab` is ignored. With
    encoder_no_repeat_ngram_size or encoder_repetition_penalty, the caller sets the sampler's
    `source`. forced_eos_token_id ends at max_new_tokens or max_length; without those, the caller
    sets `length_limit`. With num_beams above 1, they are those of a BeamSearch's sampler: it has
    the stop tokens, and no stage is on. Settings that would change tokens and have no counterpart
    here raise one UnsupportedError.
    """
    given = {key: plain(value) for key, value in entries(config).items()}
    _refuse_what_we_lack(given, prompt_length)
    for key in given.keys() & _LISTS:
        if not isinstance(given[key], list | Mapping):
            raise TypeError(f"{key} must be a list, not {given[key]!r}")
    given = {key: value for key, value in given.items() if not _is_skipped(key, value)}
    settings = {key: value for key, value in given.items() if key in PARAMETERS}
    if (sampling := given.get("do_sample", False)) not in (True, False):
        raise TypeError(f"do_sample must be true or false, not {sampling!r}")
    if sampling:
        settings.setdefault("top_k", 50)
    else:
        settings = {key: value for key, value in settings.items() if key not in NEED_SAMPLING}
        settings |= {} if has_beams(given) else {"temperature": 0}
    settings = _lengths(given, prompt_length) | settings
    if (penalty := given.get(key := "encoder_repetition_penalty", 1)) != 1:
        settings.setdefault("source_repetition_penalty", require.number(key, penalty))

    stop_tokens = _within(vocab, ids_in(given.get("eos_token_id")))
    reads_stops = settings.get("min_tokens") or settings.get("stop_decay_factor", 1) != 1
    singles, longer = _biases(given.get("sequence_bias", []))
    suppressed = _within(vocab, given.get("suppress_tokens", []))
    lone_stops = [[token] for token in stop_tokens]  # transformers never bans these
    translated = {
        "stop_tokens": stop_tokens if reads_stops or has_beams(given) else None,
        "source_ngram_size": given.get("encoder_no_repeat_ngram_size"),
        "banned_sequences": [x for x in given.get("bad_words_ids", []) if x not in lone_stops],
        "bias": singles | dict.fromkeys(suppressed, -math.inf),
        "sequence_bias": longer,
        "begin_suppress_tokens": _within(vocab, given.get("begin_suppress_tokens", [])),
    }
    return settings | {key: value for key, value in translated.items() if value}


def _is_skipped(key: str, value: Any) -> bool:
    if key not in _ON_BETWEEN:
        return False
    low, high = _ON_BETWEEN[key]
    return require.number(key, value) <= low or value >= high


def _within(vocab: int | None, ids: Iterable[Any]) -> list[Any]:
    """Drops ids outside the vocabulary. What is no integer stays, for the sampler to refuse."""
    return [each for each in ids if not (vocab and type(each) is int) or 0 <= each < vocab]


def has_beams(config: Mapping[str, Any]) -> bool:
    beams = config.get("num_beams")
    return beams is not None and require.integer("num_beams", beams, 1) > 1


def _refuse_what_we_lack(given: Mapping[str, Any], prompt_length: int) -> None:
    """Names them all in one error."""
    reasons = {
        key: _INSTEAD.get(key) or require.did_you_mean(key, [*PARAMETERS, *_TRANSLATED])
        for key, value in given.items()
        if not (key in PARAMETERS or key in _TRANSLATED or key in _NOT_SAMPLING)
        and not (value is False or value == [] or value == _OFF.get(key))
    }
    sampling = given.get("do_sample") == 1
    if sampling and has_beams(given):
        reasons["num_beams"] = "beams need do_sample=False"
    if (sampling or has_beams(given)) and len(ids_in(given.get("forced_eos_token_id"))) > 1:
        reasons["forced_eos_token_id"] = "only greedy decoding takes several"
    if given.get("begin_suppress_tokens") and "forced_bos_token_id" in given and prompt_length <= 1:
        reasons["begin_suppress_tokens"] = "they cannot follow a forced_bos_token_id"
    if reasons:
        settings = ", ".join(
            f"{key}={reprlib.repr(given[key])}" + (f" ({reason})" if reason else "")
            for key, reason in reasons.items()
        )
        off = ", ".join(f"{key}=None" for key in reasons)
        raise UnsupportedError(f"logitkit does not support {settings}; to go without, set {off}")


def _biases(sequence_bias: Any) -> tuple[dict[int, float], list[tuple[Any, float]]]:
    """The biases of single tokens, and of longer sequences. If one is repeated, the last counts."""
    singles, longer = {}, {}
    for entry in sequence_bias.items() if isinstance(sequence_bias, Mapping) else sequence_bias:
        match entry:
            case [[token], value]:
                singles[token] = require.number("sequence_bias", value)
            case [[_, _, *_] as tokens, value]:
                longer[tuple(tokens)] = require.number("sequence_bias", value)
            case _:
                raise ArgumentError(f"sequence_bias needs pairs like [[7], -1.5], not {entry!r}")
    return singles, list(longer.items())


def _lengths(given: Mapping[str, Any], prompt_length: int) -> dict[str, Any]:
    """The settings that act at the start or the end of the output."""
    settings: dict[str, Any] = {}

    def new_tokens(key: str, total_key: str) -> int:
        if key in given:
            return max(require.integer(key, given[key], -(2**63)), 0)
        return max(require.integer(total_key, given.get(total_key, 0), -(2**63)) - prompt_length, 0)

    if least := new_tokens("min_new_tokens", "min_length"):
        settings["min_tokens"] = least
    match given.get(key := "exponential_decay_length_penalty", []):
        case [start, factor]:
            settings["stop_decay_start"] = require.integer(key, start)
            settings["stop_decay_factor"] = require.number(key, factor)
        case value if value != []:
            raise ArgumentError(f"{key} needs a start and a factor, like [15, 1.6], not {value!r}")
    # transformers forces its first token only after a prompt of one, such as a decoder's start.
    if (key := "forced_bos_token_id") in given and prompt_length <= 1:
        settings["forced_tokens"] = [require.integer(key, given[key])]
    if last := ids_in(given.get(key := "forced_eos_token_id")):
        # Of several, greedy decoding takes the lowest.
        settings["last_tokens"] = [min(require.integer(key, each) for each in last)]
        if given.keys() & {"max_new_tokens", "max_length"}:
            settings["length_limit"] = new_tokens("max_new_tokens", "max_length")
    return settings
