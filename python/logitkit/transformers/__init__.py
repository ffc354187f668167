"""Our sampler inside transformers' `generate`.

    from logitkit.transformers import enable
    enable(model, do_sample=True, top_p=0.9, dry_multiplier=0.8)

transformers reads its own settings and builds its logits processors, as always. `_loops` then
replaces those that `_processors` can read. What we do not recognise runs as transformers' own.
"""

import copy
import inspect
from collections.abc import Container
from contextvars import ContextVar
from typing import Any

import transformers

from .._binding.errors import UnsupportedError
from .._config.generation import entries
from .._config.layers import over_presets
from . import _compat, _keywords, _loops
from ._compat import KEYWORD
from ._keywords import model_of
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
    return _checked(model.generate, (), arguments)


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
    `head`: skips the LM head wherever that is quicker. The first such call builds an index, which
    takes some seconds.
    """
    model = model_of(model)
    keywords = over_presets(preset, kwargs) | entries({"generation_config": generation_config})
    if inputs is not None:
        keywords[_keywords.input_name(model)] = inputs
    theirs, ours = _keywords.split(model, keywords)
    if obstacle := _keywords.obstacle(model):
        refuse(turned_on(ours, keywords.get("do_sample") is not False), obstacle)
        return _without(keywords, ours)
    if (config := theirs.get("generation_config")) is None:
        return theirs | {KEYWORD: _Request(ours)}
    # transformers deprecates keywords beside a config.
    theirs["generation_config"] = config = copy.copy(config)
    setattr(config, KEYWORD, _Request(ours))
    return theirs


def enable(target: Any, *, preset: str | list[str] | None = None, **settings: Any) -> None:
    """Makes every later `generate` of a model, or of a pipeline's model, use our sampler.

    `settings` are keywords of `generate_arguments`. They override the model's generation_config
    and a pipeline's defaults, and yield to whatever a call gives.
    """
    model, settings = model_of(target), over_presets(preset, settings)
    settings = _keywords.from_tokenizer(getattr(target, "tokenizer", None), settings) | settings
    _keywords.check(model, settings)
    disable(model)
    model.generate = _Enabled(model, settings)


def disable(target: Any) -> None:
    """Undoes `enable`, if it was called."""
    model = model_of(target)
    if isinstance(enabled := vars(model).get("generate"), _Enabled):
        del model.generate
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


def _without(keywords: dict[str, Any], keys: Container[str]) -> dict[str, Any]:
    return {key: value for key, value in keywords.items() if key not in keys}


def _request_in(keywords: dict[str, Any]) -> Any:
    return keywords.get(KEYWORD) or getattr(keywords.get("generation_config"), KEYWORD, None)


def _checked(run: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    """Runs a `generate`. One that never builds transformers' processors has ignored us."""
    output = run(*arguments, **keywords)
    if (request := _request_in(keywords)) and not request.has_arrived:
        sampling = keywords.get("do_sample") is not False
        refuse(turned_on(request.settings, sampling), "in this model's own generate")
    return output


# Inside a pipeline: what its caller gave. The other keywords are only the pipeline's defaults.
_given_to_pipeline: ContextVar[dict[str, Any] | None] = ContextVar("given", default=None)
_is_healing: ContextVar[bool] = ContextVar("is_healing", default=False)
_SAME_SETTING = {"max_length": "max_new_tokens", "min_length": "min_new_tokens"}


class _Enabled:
    """Stands in for one model's `generate`. Unlike a closure, it follows a copy or a pickle."""

    def __init__(self, model: Any, settings: dict[str, Any]) -> None:
        own = vars(model).get("generate")  # some models load one with their weights
        self.__setstate__({"_model": model, "_settings": settings, "_own": own})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._model, self._own, settings = state["_model"], state["_own"], dict(state["_settings"])
        self._settings = over_presets(settings.pop("preset", None), settings)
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
        earlier = _request_in(keywords)  # from generate_arguments
        given = _given_to_pipeline.get()
        given = keywords if given is None else given
        if earlier:
            earlier.has_arrived = True
            given, keywords = earlier.settings | given, earlier.settings | keywords
        preset = over_presets(given.get("preset"), {})
        keywords |= self._defaults(preset | given) | _without(preset, given)
        keywords = _without(keywords, (KEYWORD, "preset"))
        return _checked(run, arguments, generate_arguments(self._model, **keywords))

    def _defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        """The settings of `enable` that a call does not give."""
        taken = {*given, *entries(given.get("generation_config") or {})}
        settings = dict(self._settings)
        for total, new in _SAME_SETTING.items():
            if taken & {total, new}:
                taken |= {total, new}
            elif total in settings:
                settings.setdefault(new, None)  # it would win, if the model or a pipeline had one
        return _without(settings, taken)


def _run_pipeline(run: Any, pipeline: Any, *arguments: Any, **keywords: Any) -> Any:
    """Notes what the caller gave, before the pipeline adds its defaults."""
    nested = keywords.get("generate_kwargs") or {}
    given = keywords | nested
    if _request_in(given):
        own = _in_place_of_defaults(pipeline, given)
        keywords |= {"generate_kwargs": own | nested} if _request_in(nested) else own
    return _with(_given_to_pipeline, given, run, pipeline, *arguments, **keywords)


def _in_place_of_defaults(pipeline: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Under `generate_arguments`, a pipeline samples as its model does, and not at its own 0.7."""
    model = model_of(pipeline)
    if "temperature" in _keywords.own_parameters(model):  # Whisper, where it turns sampling on
        return {}
    own = entries(model.generation_config)
    taken = {*given, *entries(given.get("generation_config") or {})}
    taken.update(_compat.given_when_built(pipeline))
    unset = {"do_sample": False, "temperature": None, "num_beams": 1}
    return {key: own.get(key, value) for key, value in unset.items() if key not in taken}


def _with(
    variable: ContextVar[Any], value: Any, run: Any, /, *arguments: Any, **keywords: Any
) -> Any:
    before = variable.set(value)
    try:
        return run(*arguments, **keywords)
    finally:
        variable.reset(before)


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
    # Token healing calls `generate` to mend the prompt, which is no output of the caller's.
    heal_tokens=lambda *arguments, **keywords: _with(_is_healing, True, *arguments, **keywords),
    batch_continuously=_batch_continuously,
    run_pipeline=_run_pipeline,
)
