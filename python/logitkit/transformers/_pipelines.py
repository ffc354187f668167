"""Tells a pipeline's own defaults, such as sampling at 0.7, from what its user gave."""

from contextvars import ContextVar
from typing import Any

from .._config.generation import entries
from . import _compat
from ._compat import KEYWORD
from ._keywords import model_of, own_parameters, without

# The pipeline that is running, and the keywords that its user gave.
_call: ContextVar[tuple[Any, dict[str, Any]]] = ContextVar("call")


def run_pipeline(run: Any, pipeline: Any, *arguments: Any, **keywords: Any) -> Any:
    """Notes what the user gave, before the pipeline adds its defaults."""
    nested = keywords.get("generate_kwargs") or {}
    given = _compat.given_when_built(pipeline) | keywords
    given |= (keywords.get("forward_params") or {}) | nested
    if KEYWORD in given:
        own = _in_place_of_defaults(model_of(pipeline), given)
        keywords |= {"generate_kwargs": own | nested} if KEYWORD in nested else own
    with _compat.set_to(_call, (pipeline, given)):
        return run(pipeline, *arguments, **keywords)


def _in_place_of_defaults(model: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Under `generate_arguments`, the model's own way to sample replaces the pipeline's."""
    if "temperature" in own_parameters(model):  # Whisper, where that turns sampling on
        return {}
    own = entries(model.generation_config) | getattr(model.generate, "_settings", {})  # enable's
    unset = {"do_sample": False, "temperature": None, "num_beams": 1}
    taken = {*given, *entries(given.get("generation_config") or {})}
    return without({key: own.get(key, value) for key, value in unset.items()}, taken)


def adjust(
    model: Any, keywords: dict[str, Any], enabled: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords that are the user's own, and `enable`'s settings as they hold in this call.

    A pipeline passes its defaults as keywords or, before transformers 5.20, as a config. It adds
    the length of its `prefix` to the total lengths that it knows of, so we do that for `enable`'s.
    """
    pipeline, given = _call.get((None, dict[str, Any]()))
    if pipeline is None or not any(each is model for each in pipeline.model.modules()):
        return dict(keywords), enabled
    prefix = given.get("prefix_length", 0)
    totals = [key for key in ("max_length", "min_length") if prefix and enabled.get(key)]
    defaults = _compat.defaults_of(pipeline)
    added = {*totals, *(key for key in defaults if keywords.get(key) == defaults[key])}
    own = without(keywords, added - given.keys())
    is_pipelines = own.get("generation_config") is vars(pipeline).get("generation_config")
    if is_pipelines or "generation_config" in given:  # it adds its defaults to the user's
        own["generation_config"] = given.get("generation_config")
    return own, enabled | {key: enabled[key] + prefix for key in totals}
