"""logitkit inside transformers' `generate`: a faster sampler that skips most of the LM head.

    from logitkit.transformers import enable
    enable(model, do_sample=True, top_p=0.9, dry_multiplier=0.8)

transformers reads its own settings and builds its logits processors, as always. Those that
logitkit knows are then replaced by one sampler, and the others run as usual.
"""

# A call, in order: `_keywords` sorts its keywords into transformers' and ours. Ours travel in its
# config, as a `_Request`, to the methods that `_compat` has wrapped. There `_loops` lets
# `_processors` read transformers' list, and puts a processor from `_drawing` in its place.

import copy
import inspect
from contextvars import ContextVar
from typing import Any

import transformers

from .._binding.errors import UnsupportedError
from .._config.generation import entries
from .._config.precedence import with_presets
from . import _compat, _keywords, _lm_head, _loops, _pipelines
from ._compat import KEYWORD
from ._keywords import model_of, refuse, turned_on, without

__all__ = ["disable", "enable", "generate", "generate_arguments"]

# Before 5, a GenerationConfig cannot tell a value that was set from a default.
if int((_version := transformers.__version__).partition(".")[0]) < 5:
    raise UnsupportedError(f"logitkit needs transformers 5 or later, not {_version}")


def generate(model: Any, inputs: Any = None, generation_config: Any = None, **kwargs: Any) -> Any:
    """One call of `model.generate` with logitkit. See `generate_arguments` for the keywords."""
    return _run(model.generate, (), generate_arguments(model, inputs, generation_config, **kwargs))


def generate_arguments(
    model: Any,
    inputs: Any = None,
    generation_config: Any = None,
    *,
    preset: str | list[str] | None = None,
    **kwargs: Any,
) -> dict[str, Any]:
    """The keywords with which `model.generate` or a pipeline uses logitkit.

    They serve any number of calls. Keywords override `preset`, then `generation_config`, then the
    model's own. They may be any of transformers' or of a Sampler's, and these two:

    `seed`: row i draws from its stream i. By default each call takes one from torch's generator.
    `head`: by default the LM head is skipped where that is faster. False never skips it. True
    builds its index at once, which takes some seconds, and warns where it cannot be skipped.
    """
    model = model_of(model)
    keywords = with_presets(preset, kwargs) | entries({"generation_config": generation_config})
    if inputs is not None:
        keywords[_keywords.input_name(model)] = inputs
    theirs, ours = _keywords.split(model, keywords)
    if obstacle := _keywords.obstacle(model):
        refuse(turned_on(ours, keywords.get("do_sample") is not False), obstacle)
        return without(keywords, ours)
    return theirs | {KEYWORD: _Request(ours)}


def enable(target: Any, *, preset: str | list[str] | None = None, **settings: Any) -> None:
    """Makes every later `generate` of a model, or of a pipeline's model, use logitkit.

    `settings` are keywords of `generate_arguments`. They override the model's generation_config
    and a pipeline's defaults, and a call's own keywords override them.
    """
    model, settings = model_of(target), with_presets(preset, settings)
    settings = _keywords.from_tokenizer(getattr(target, "tokenizer", None), settings) | settings
    _keywords.check(model, settings)
    _remove(model)
    model.generate = _Enabled(model, settings)


def disable(target: Any) -> None:
    """Undoes `enable`, if it was called, and frees the index of the LM head."""
    model = model_of(target)
    _lm_head.release(model)
    _remove(model)


def _remove(model: Any) -> None:
    if isinstance(enabled := vars(model).get("generate"), _Enabled):
        del model.generate
        # Release 0.2.0 wrote its settings into the config, so a model that it pickled has these.
        for key, value in getattr(enabled, "_before", {}).items():
            setattr(model.generation_config, key, value)
        if enabled._own:
            model.generate = enabled._own


class _Request:
    """A call's settings that only logitkit has. transformers deep-copies the config they are in."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings, self.has_arrived = settings, False
        _wrappers.install_for(self)

    def __deepcopy__(self, memo: object) -> "_Request":
        return self

    def __reduce__(self) -> Any:
        return _Request, (self.settings,)


def _run(generate: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    """Runs a `generate`. One that never builds transformers' processors has ignored logitkit."""
    request, config = keywords.get(KEYWORD), keywords.get("generation_config")
    if request and config is not None:  # transformers deprecates keywords beside a config
        keywords = without(keywords, [KEYWORD]) | {"generation_config": copy.copy(config)}
        setattr(keywords["generation_config"], KEYWORD, request)
    output = generate(*arguments, **keywords)
    if request and not request.has_arrived:
        sampling = keywords.get("do_sample") is not False
        refuse(turned_on(request.settings, sampling), "in this model's own generate")
    return output


_is_healing: ContextVar[bool] = ContextVar("is_healing", default=False)


class _Enabled:
    """Stands in for one model's `generate`. Unlike a closure, it follows a copy or a pickle."""

    def __init__(self, model: Any, settings: dict[str, Any]) -> None:
        own = vars(model).get("generate")  # some models load one with their weights
        self.__setstate__({"_model": model, "_settings": settings, "_own": own})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._model, self._own, settings = state["_model"], state["_own"], state["_settings"]
        self._settings = with_presets(settings.get("preset"), without(settings, ["preset"]))
        _wrappers.install_for(self)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        run = self._own or type(self._model).generate.__get__(self._model)
        if len(arguments) > 1:  # a config that is given by position
            names = [*inspect.signature(run).parameters]
            if "generation_config" in names[: len(arguments)]:
                keywords |= zip(names[1:], arguments[1:], strict=False)
                arguments = arguments[:1]
        config = keywords.get("generation_config")
        if _is_healing.get() or getattr(config, "is_assistant", False):
            return run(*arguments, **keywords)
        if earlier := keywords.pop(KEYWORD, None) or getattr(config, KEYWORD, None):
            earlier.has_arrived = True  # it is from generate_arguments, and joins our settings
            keywords = earlier.settings | keywords
        given, settings = _pipelines.adjust(self._model, keywords, self._settings)
        given = with_presets(given.pop("preset", None), given)
        in_config = entries(given.pop("generation_config", None) or {})
        # From the weakest: a pipeline's defaults, enable's settings, and what the call gives.
        keywords = without(keywords, ["preset"]) | without(settings, in_config) | given
        if "max_length" in settings and "max_new_tokens" not in {*given, *in_config}:
            keywords["max_new_tokens"] = settings.get("max_new_tokens")  # a default one would win
        return _run(run, arguments, generate_arguments(self._model, **keywords))


def _heal_tokens(run: Any, *arguments: Any, **keywords: Any) -> Any:
    """Token healing calls `generate` to mend the prompt, and enable's settings are not for that."""
    with _compat.set_to(_is_healing, True):
        return run(*arguments, **keywords)


def _batch_continuously(
    run: Any, model: Any, generation_config: Any = None, *arguments: Any, **keywords: Any
) -> Any:
    """`generate_batch` has a sampler of its own, and does not go through `generate`."""
    enabled = vars(model).get("generate")
    if request := getattr(generation_config, KEYWORD, None):
        refuse(turned_on(request.settings), "in continuous batching")
    elif isinstance(enabled, _Enabled) and (lost := enabled._settings.keys() - {"head"}):
        names = ", ".join(sorted(lost))
        raise UnsupportedError(f"continuous batching would ignore {names}; call disable first")
    return run(model, generation_config, *arguments, **keywords)


_wrappers = _compat.Wrappers(
    build_processors=_loops.build_processors,
    sample=_loops.sample,
    search_beams=_loops.search_beams,
    choose_beams=_loops.choose_beams,
    verify_drafts=_loops.verify_drafts,
    heal_tokens=_heal_tokens,
    batch_continuously=_batch_continuously,
    run_pipeline=_pipelines.run_pipeline,
)
