"""Our sampler inside transformers' `generate`.

    from logitkit.transformers import generate
    output = generate(model, **inputs, do_sample=True, top_p=0.9, dry_multiplier=0.8)

This module sorts the arguments into ours and transformers'. `_decoding` runs each call.
"""

import copy
import inspect
import warnings
from typing import Any

import transformers
from transformers import GenerationConfig, LogitsProcessorList, Pipeline, StopStringCriteria

from .._binding.errors import UnsupportedError, unknown, whole
from .._binding.library import PARAMETERS
from .._config.generation import (
    WARPERS,
    entries,
    governs_sampling,
    has_beams,
    ids_in,
    refuse,
    unsupported,
)
from .._config.layers import OUR_LISTS, Request
from .._sampling.sampler import Sampler
from .._sampling.settings import SETTINGS
from ._decoding import STOCK_KEYS, Decoding, Tripwire, sets_its_own_sampling

__all__ = ["disable", "enable", "generate", "generate_arguments"]

_KEYS = STOCK_KEYS | SETTINGS.keys()

# In transformers, a caller's processor of one of these classes replaces the setting's own.
_REPLACES = {
    "EncoderNoRepeatNGramLogitsProcessor": "encoder_no_repeat_ngram_size",
    "EncoderRepetitionPenaltyLogitsProcessor": "encoder_repetition_penalty",
    "ExponentialDecayLengthPenalty": "exponential_decay_length_penalty",
    "ForcedBOSTokenLogitsProcessor": "forced_bos_token_id",
    "ForcedEOSTokenLogitsProcessor": "forced_eos_token_id",
    "MinLengthLogitsProcessor": "min_length",
    "NoBadWordsLogitsProcessor": "bad_words_ids",
    "NoRepeatNGramLogitsProcessor": "no_repeat_ngram_size",
    "RepetitionPenaltyLogitsProcessor": "repetition_penalty",
    "SequenceBiasLogitsProcessor": "sequence_bias",
    "SuppressTokensAtBeginLogitsProcessor": "begin_suppress_tokens",
    "SuppressTokensLogitsProcessor": "suppress_tokens",
}


def generate(model: Any, inputs: Any = None, generation_config: Any = None, **kwargs: Any) -> Any:
    """`model.generate`, with our sampler. See `generate_arguments`."""
    return model.generate(**generate_arguments(model, inputs, generation_config, **kwargs))


def generate_arguments(
    model: Any,
    inputs: Any = None,
    generation_config: Any = None,
    *,
    seed: int | None = None,
    preset: str | list[str] | None = None,
    head: bool = False,
    **kwargs: Any,
) -> dict[str, Any]:
    """Rewrites the arguments of `model.generate` or a pipeline, so that our sampler draws.

    The result serves any number of calls. Keywords override `preset`, then `generation_config`,
    then the model's own. Any of a Sampler's settings may be among them. Row i draws from stream i
    of `seed`, which by default each call takes from torch's generator. Settings that we lack
    raise one UnsupportedError.

    With `head`, tokens are drawn straight from the hidden state wherever that is quicker. The
    first such call on a model takes some seconds to build its index.
    """
    if not isinstance(head, bool):
        raise TypeError(f"head must be True or False, not {head!r}")
    # Before 5, a GenerationConfig cannot tell a value that was set from a default.
    if int(transformers.__version__.partition(".")[0]) < 5:
        raise UnsupportedError(
            f"logitkit needs transformers 5 or later, not {transformers.__version__}"
        )
    own, given = entries(model.generation_config), entries(generation_config or {})
    keywords = {key: kwargs.pop(key) for key in [*kwargs] if key in _KEYS}
    # The other entries of a config are for the model's own code.
    if others := {key: given.pop(key) for key in [*given] if key not in _KEYS}:
        kwargs["generation_config"] = GenerationConfig(**others)
    own = {key: value for key, value in own.items() if key in _KEYS}
    config, asked = own | given | keywords, given | keywords
    asked.pop("transformers_version", None)

    if is_whisper := sets_its_own_sampling(model):
        # Its rules for timestamps must follow the bans and penalties, so stock applies those.
        arguments = kwargs | {key: asked[key] for key in asked if key in STOCK_KEYS}
        config["do_sample"] = None  # it goes by the temperature alone
        _refuse(config, kwargs)
        ours = {key: value for key, value in (own | given).items() if key not in STOCK_KEYS}
        off = {key: None for key in keywords if key in STOCK_KEYS} | {"temperature": None}
        request, taken = Request(ours, preset, keywords | off), {}
    else:
        arguments = kwargs | {key: asked[key] for key in asked if not governs_sampling(key)}
        arguments |= _stock_sampling_off(own, config)
        taken = {key: value for key, value in arguments.items() if _is_ours(key, value)}
        _refuse(config, kwargs)
        classes = {type(each).__name__ for each in kwargs.get("logits_processor") or ()}
        replaced = {_REPLACES[name]: None for name in classes & _REPLACES.keys()}
        request = Request(own | given, preset, keywords | replaced)
    samples = is_whisper and asked.get("temperature")
    if not samples and (unused := request.ignored(asked)):
        switch = "a temperature" if is_whisper else "do_sample=True"
        warnings.warn(f"without {switch}, greedy decoding ignores {unused}", stacklevel=2)

    if inputs is not None:
        arguments["input_features" if is_whisper else "inputs"] = inputs
    if stop_tokens := ids_in(keywords.get("stop_tokens")):
        arguments["eos_token_id"] = ids_in(config.get("eos_token_id")) + stop_tokens
    tokenizers = entries({key: kwargs.get(key) for key in ("tokenizer", "assistant_tokenizer")})
    criteria = []
    if config.get("stop_strings") is not None and "tokenizer" in tokenizers:
        criteria.append(StopStringCriteria(tokenizers["tokenizer"], config["stop_strings"]))
        arguments["stop_strings"] = None
    processors = LogitsProcessorList([*(kwargs.get("logits_processor") or ()), Tripwire()])
    decoding = Decoding(request, seed, head, criteria, tokenizers, taken)
    return arguments | {"logits_processor": processors, "custom_generate": decoding}


def _refuse(config: dict[str, Any], kwargs: dict[str, Any]) -> None:
    found = unsupported({key: config[key] for key in config if key not in OUR_LISTS})
    if config.get("cache_implementation") == "paged":
        found["cache_implementation"] = "paged", ""
    if kwargs.get("custom_generate") is not None:
        found["custom_generate"] = kwargs["custom_generate"], ""
    if has_beams(config):
        for key in "stop_strings", "max_time", "stopping_criteria":
            if value := (config | kwargs).get(key):
                found[key] = value, "beams stop only at a stop token or a length"
    refuse(found)


def _is_ours(key: str, value: Any) -> bool:
    """Whether generate is told that a setting is off, because our sampler stands for it."""
    is_setting = key in STOCK_KEYS and governs_sampling(key) and key != "renormalize_logits"
    return is_setting and (value is None or value is False)


def _stock_sampling_off(own: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """The keywords under which generate makes none of its own processors."""
    sequences = whole("num_return_sequences", config.get("num_return_sequences") or 1, 1)
    off = None if config.get("do_sample") else False  # so that a later change of it shows
    return {
        **dict.fromkeys([*WARPERS, *filter(governs_sampling, [*own, *STOCK_KEYS & config.keys()])]),
        **({"min_length": 0} if "min_length" in config else {}),  # generate subtracts from it
        "renormalize_logits": config.get("renormalize_logits"),  # the loop reads it
        "num_beams": config.get("num_beams") or 1,
        "num_return_sequences": sequences,
        # Without it, generate would refuse to repeat the rows.
        "do_sample": True if sequences > 1 and not has_beams(config) else off,
    }


def enable(target: Any, **settings: Any) -> None:
    """Makes every later `generate` of a model, or of a pipeline's model, use our sampler.

    `settings` are keywords of `generate_arguments`, which hold unless a call gives others. Those
    that transformers knows also go into the model's generation_config, until `disable`.
    """
    model = target.model if isinstance(target, Pipeline) else target
    for key in settings.keys() - _KEYS - {"seed", "preset", "head"}:
        raise TypeError(unknown("setting", key, _KEYS))
    plain = copy.copy(model)
    if isinstance(former := vars(model).get("generate"), _Enabled):
        plain.generation_config = copy.copy(model.generation_config)
        former.restore(plain.generation_config)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a call may yet turn sampling on
        request = generate_arguments(plain, **settings)["custom_generate"].request
    # A bad value is refused now, while the former settings still hold.
    vocab = model.config.get_text_config(decoder=True).vocab_size
    request.sampler(vocab, settings.get("seed") or 0, prompt_length=2)
    disable(model)
    model.generate = _Enabled(model, settings)


def disable(target: Any) -> None:
    """Undoes `enable`, if it was called."""
    model = target.model if isinstance(target, Pipeline) else target
    if isinstance(enabled := vars(model).get("generate"), _Enabled):
        enabled.remove()


class _Enabled:
    """Stands in for one model's `generate`. Unlike a closure, it follows a copy or a pickle."""

    def __init__(self, model: Any, settings: dict[str, Any]) -> None:
        self._model, self._settings = model, settings
        self._own = vars(model).get("generate")  # some models load one with their weights
        # A pipeline passes its own defaults as keywords, for all that the model's config lacks.
        shown = Sampler(1, preset=settings.get("preset")).settings | settings
        config = model.generation_config
        self._before = {key: getattr(config, key) for key in shown if key in STOCK_KEYS}
        vars(config).update({key: shown[key] for key in self._before})

    def restore(self, config: Any) -> None:
        vars(config).update(self._before)

    def remove(self) -> None:
        self.restore(self._model.generation_config)
        del self._model.generate
        if self._own:
            self._model.generate = self._own

    def __call__(
        self, inputs: Any = None, generation_config: Any = None, *more: Any, **kwargs: Any
    ) -> Any:
        stock = self._own or type(self._model).generate.__get__(self._model)
        if more:
            named = inspect.signature(stock).bind(inputs, generation_config, *more).arguments
            kwargs |= dict([*named.items()][2:])
        given = entries(generation_config or {})
        if isinstance(kwargs.get("custom_generate"), Decoding) or given.get("is_assistant"):
            kwargs |= entries({"generation_config": generation_config})
        else:
            settings = {key: value for key, value in self._settings.items() if key not in given}
            # A preset beats a config and yields to keywords, but what the call gives must win.
            if kwargs.get("preset"):
                given |= {key: settings.pop(key) for key in entries(settings) if key in PARAMETERS}
            else:
                settings |= {key: value for key, value in given.items() if key in PARAMETERS}
            kwargs = generate_arguments(self._model, None, given, **settings | kwargs)
        return stock(**kwargs) if inputs is None else stock(inputs, **kwargs)
