"""Our sampler inside transformers' `generate`.

    from logitkit.transformers import enable
    enable(model, do_sample=True, top_p=0.9, dry_multiplier=0.8)

transformers reads its own settings and builds its logits processors, as always. `_loops` then
replaces those that `_processors` can read. What we do not recognise runs as transformers' own.
"""

import copy
import inspect
from contextvars import ContextVar
from typing import Any

import transformers

from .._binding.errors import UnsupportedError
from .._config.generation import entries
from .._config.layers import over_presets
from . import _compat, _keywords, _loops, _model_head, _pipelines
from ._compat import KEYWORD
from ._keywords import model_of, without
from ._request import refuse, turned_on

__all__ = ["disable", "enable", "generate", "generate_arguments"]

# Before 5, a GenerationConfig cannot tell a value that was set from a default.
if int(transformers.__version__.partition(".")[0]) < 5:
    raise UnsupportedError(
        f"logitkit needs transformers 5 or later, not {transformers.__version__}"
    )


def generate(model: Any, inputs: Any = None, generation_config: Any = None, **kwargs: Any) -> Any:
    """`model.generate`, with our sampler. See `generate_arguments`."""
    arguments = generate_arguments(model, inputs, generation_config, **kwargs)
    return _run(model.generate, (), arguments)


def generate_arguments(
    model: Any,
    inputs: Any = None,
    generation_config: Any = None,
    *,
    preset: str | list[str] | None = None,
    **kwargs: Any,
) -> dict[str, Any]:
    """The keywords with which `model.generate` or a pipeline uses our sampler.

    They serve any number of calls. Keywords override `preset`, then `generation_config`, then the
    model's own. They may be any of transformers' or of a Sampler's, and these two:

    `seed`: row i draws from its stream i. By default each call takes one from torch's generator.
    `head`: by default the LM head is skipped where that pays. False never skips it. True builds
    its index at once, which takes some seconds, and warns where it cannot be skipped.
    """
    model = model_of(model)
    keywords = over_presets(preset, kwargs) | entries({"generation_config": generation_config})
    if inputs is not None:
        keywords[_keywords.input_name(model)] = inputs
    theirs, ours = _keywords.split(model, keywords)
    if obstacle := _keywords.obstacle(model):
        refuse(turned_on(ours, keywords.get("do_sample") is not False), obstacle)
        return without(keywords, ours)
    return theirs | {KEYWORD: _Request(ours)}


def enable(target: Any, *, preset: str | list[str] | None = None, **settings: Any) -> None:
    """Makes every later `generate` of a model, or of a pipeline's model, use our sampler.

    `settings` are keywords of `generate_arguments`. They override the model's generation_config
    and a pipeline's defaults, and yield to whatever a call gives.
    """
    model, settings = model_of(target), over_presets(preset, settings)
    settings = _keywords.from_tokenizer(getattr(target, "tokenizer", None), settings) | settings
    _keywords.check(model, settings)
    _remove(model)
    model.generate = _Enabled(model, settings)


def disable(target: Any) -> None:
    """Undoes `enable`, if it was called."""
    model = model_of(target)
    _model_head.release(model)
    _remove(model)


def _remove(model: Any) -> None:
    if isinstance(enabled := vars(model).get("generate"), _Enabled):
        del model.generate
        for key, value in enabled._before.items():
            setattr(model.generation_config, key, value)
        if enabled._own:
            model.generate = enabled._own


class _Request:
    """Our settings of a call, as they travel in transformers' config."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.has_arrived = False
        _wrapping.serve(self)

    def __deepcopy__(self, memo: object) -> "_Request":
        return self

    def __reduce__(self) -> Any:
        return _Request, (self.settings,)


def _run(generate: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    """Runs a `generate`. One that never builds transformers' processors has ignored us."""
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
        self._model, self._own, settings = state["_model"], state["_own"], dict(state["_settings"])
        self._settings = over_presets(settings.pop("preset", None), settings)
        self._before = state.get("_before", {})  # what 0.2.0 overwrote in a pickled model's config
        _wrapping.serve(self)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        run = self._own or type(self._model).generate.__get__(self._model)
        if len(arguments) > 1:
            names = [*inspect.signature(run).parameters]
            if "generation_config" in names[: len(arguments)]:
                keywords |= zip(names[1:], arguments[1:], strict=False)
                arguments = arguments[:1]
        if _is_healing.get() or getattr(keywords.get("generation_config"), "is_assistant", False):
            return run(*arguments, **keywords)
        config = keywords.get("generation_config")
        if earlier := keywords.pop(KEYWORD, None) or getattr(config, KEYWORD, None):
            earlier.has_arrived = True  # it is from generate_arguments, and joins our settings
            keywords = earlier.settings | keywords
        given = _pipelines.without_defaults(self._model, keywords)
        given = over_presets(given.pop("preset", None), given)
        in_config = entries(given.pop("generation_config", None) or {})
        # From the weakest: a pipeline's defaults, enable's settings, and what the call gives.
        keywords = without(keywords, ["preset"]) | without(self._settings, in_config) | given
        if "max_length" in self._settings and "max_new_tokens" not in {*given, *in_config}:
            keywords["max_new_tokens"] = self._settings.get("max_new_tokens")  # not a default's
        return _run(run, arguments, generate_arguments(self._model, **keywords))


def _heal_tokens(run: Any, *arguments: Any, **keywords: Any) -> Any:
    """Token healing calls `generate` to mend the prompt, which is no output of the caller's."""
    before = _is_healing.set(True)
    try:
        return run(*arguments, **keywords)
    finally:
        _is_healing.reset(before)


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


_wrapping = _compat.Wrapping(
    build_processors=_loops.build_processors,
    sample=_loops.sample,
    search_beams=_loops.search_beams,
    verify_drafts=_loops.verify_drafts,
    heal_tokens=_heal_tokens,
    batch_continuously=_batch_continuously,
    run_pipeline=_pipelines.run_pipeline,
)
