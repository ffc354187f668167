"""Sorts a call's keywords into transformers' and ours. transformers reads its own."""

import inspect
import numbers
from collections.abc import Container, Iterable, Mapping
from typing import Any

from transformers import GenerationConfig, GenerationMixin, Pipeline

from .._binding import require
from .._binding.errors import UnsupportedError
from .._binding.library import MAX_VOCAB, PARAMETERS
from .._config.generation import NEED_SAMPLING, entries, ids_in, plain, settings_from_config
from .._sampling.sampler import Sampler
from .._sampling.settings import SETTINGS
from .._sampling.utf8 import utf8_fragments
from ._compat import is_known, parameters
from ._processors import ZERO_TEMPERATURE

THEIR_KEYS = frozenset(vars(GenerationConfig()))
OUR_KEYS = frozenset(SETTINGS.keys() - THEIR_KEYS | {"seed", "head"})
_ONLY_WHEN_SAMPLING = {*NEED_SAMPLING, "seed", "watermark", "order", "min_keep"}

# None turns any setting off, but transformers computes with these.
_OFF = {"do_sample": False, "num_beams": 1, "num_return_sequences": 1, "min_length": 0}


def without(keywords: dict[str, Any], keys: Container[str]) -> dict[str, Any]:
    return {key: value for key, value in keywords.items() if key not in keys}


def turned_on(ours: Mapping[str, Any], sampling: bool = True) -> set[str]:
    """Those of our settings that may change a token."""
    on = {key for key, value in ours.items() if key in SETTINGS and SETTINGS[key].is_set(value)}
    on |= set() if ours.get("seed") is None else {"seed"}
    return on if sampling else on - _ONLY_WHEN_SAMPLING


def refuse(names: Iterable[str], where: str) -> None:
    """Raises, if there are any: a setting that only logitkit has is never ignored."""
    if names := sorted(names):
        off = ", ".join(f"{name}=None" for name in names)
        advice = "; torch.manual_seed seeds it" if "seed" in names else ""
        raise UnsupportedError(
            f"logitkit cannot apply {', '.join(names)} {where}; to go without, set {off}{advice}"
        )


def model_of(target: Any) -> Any:
    """The transformers model itself, inside a pipeline, torch.compile, PEFT or the like."""
    target = target.model if isinstance(target, Pipeline) else target
    for module in target.modules() if hasattr(target, "modules") else ():
        if hasattr(type(module), "generate") and hasattr(type(module), "can_generate"):
            return module
    raise TypeError(f"this needs a transformers model with generate, not {type(target).__name__}")


def own_parameters(model: Any) -> Mapping[str, inspect.Parameter]:
    """What this model's `generate` takes by name."""
    return parameters(type(model).generate)


def input_name(model: Any) -> str:
    first = [*own_parameters(model).values()][1]
    return first.name if first.kind is first.POSITIONAL_OR_KEYWORD else "inputs"


def obstacle(model: Any) -> str:
    """Why logitkit cannot run in this model's `generate`, as words for `refuse`."""
    if not is_known():
        return "with this version of transformers"
    if type(model).generate is GenerationMixin.generate:
        return ""
    if all(each.kind is not each.VAR_KEYWORD for each in own_parameters(model).values()):
        return "in this model's own generate"
    # Each stage would get our settings, though their tokens mean different things.
    parts = model.named_children()
    stages = [name for name, part in parts if hasattr(part, "generate") or name == "lm_head"]
    return "to a model that generates in several stages" if len(stages) > 1 else ""


def split(model: Any, keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """transformers' keywords, in the forms that it insists on, and ours."""
    named = own_parameters(model)
    ours = {key: value for key, value in keywords.items() if key in OUR_KEYS and key not in named}
    if ours.get("head") is not None:
        ours["head"] = require.boolean("head", ours["head"])
    theirs = {
        key: value if key in named else _as_transformers_takes(key, value)
        for key, value in keywords.items()
        if key not in ours
    }
    if stop_tokens := ids_in(ours.get("stop_tokens")):
        configs = entries(model.generation_config) | entries(theirs.get("generation_config") or {})
        theirs["eos_token_id"] = ids_in((configs | theirs).get("eos_token_id")) + stop_tokens
    return theirs, from_tokenizer(theirs.get("tokenizer"), ours) | ours


def from_tokenizer(tokenizer: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """With these, the forced end of reasoning waits for a UTF-8 character to be finished."""
    is_needed = tokenizer is not None and settings.get("reasoning_end") is not None
    return {"utf8_fragments": dict(utf8_fragments(tokenizer))} if is_needed else {}


def _as_transformers_takes(key: str, value: Any) -> Any:
    """For a setting that both have, a Sampler takes values that transformers would refuse."""
    if value is None:
        return _OFF.get(key)
    if key in ("bad_words_ids", "sequence_bias") and not len(value):
        return None
    if key == "bad_words_ids":
        return plain(value)
    if key == "sequence_bias":
        pairs = value.items() if isinstance(value, Mapping) else value
        return {tuple(plain(tokens)): float(bias) for tokens, bias in pairs}
    if key in THEIR_KEYS and getattr(value, "ndim", None) == 0:
        value = value.item()
    if not isinstance(value, numbers.Real):
        return value
    if key == "top_k" and float(value).is_integer():
        return max(int(float(value)), 0)
    if key == "temperature":
        return float(value) or ZERO_TEMPERATURE
    if key == "top_h":
        return float(value) or None
    is_float = key in PARAMETERS and not PARAMETERS[key].whole
    return float(value) if is_float or key == "encoder_repetition_penalty" else value


def check(model: Any, settings: Mapping[str, Any]) -> None:
    """Refuses an unknown name or a bad value now, and not in some later call."""
    named, config = own_parameters(model), getattr(model, "generation_config", None)
    for key in settings.keys() - {*OUR_KEYS, *THEIR_KEYS, *named, *getattr(config, "__dict__", ())}:
        raise TypeError(require.unknown("setting", key, OUR_KEYS | THEIR_KEYS))
    theirs, ours = split(model, settings)
    shared = {key: theirs[key] for key in theirs.keys() & PARAMETERS - named.keys()}
    vocab = getattr(model.config.get_text_config(decoder=True), "vocab_size", None) or MAX_VOCAB
    Sampler(vocab, **settings_from_config(shared | {"do_sample": True}) | without(ours, ["head"]))
