"""The JSON of a request to another engine, as a sampler's settings.

The C library has the table of fields, and reads the numbers and the order of stages.
`request_lists` reads the others, which hold lists or text.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from .._binding import c, require
from .._binding.arrays import Array, token_ids
from .._binding.c import ffi, lib
from .._binding.errors import ArgumentError, UnsupportedError, check
from .._binding.library import PARAMETERS
from .._sampling.sampler import Sampler
from .._sampling.utf8 import utf8_fragments
from .._sampling.watermark import Watermark
from .request_lists import GIVE_STOP_TOKENS, Field, ListReader, as_number, refusal
from .text import Tokenizer

ENGINES = c.names(lib.lk_engine_name)

_REASONING = ("reasoning_budget", "reasoning_soft_budget", "loop_ends_reasoning", "reasoning_end")


def settings_from_request(
    request: Mapping[str, Any],
    engine: str,
    tokenizer: Tokenizer | None = None,
    *,
    defaults: Mapping[str, Any] | None = None,
    stop_tokens: int | Array | None = None,
    watermark: Watermark | None = None,
) -> dict[str, Any]:
    """A Sampler's keywords for the JSON of a request to "openai", "vllm", "llama.cpp" or "ollama".

    They include the engine's defaults, and a seed unless it is to be random. `defaults` are the
    model's or the server's, written as a request: they hold where the request gives no value.
    Text needs the `tokenizer`. `stop_tokens` are the model's, for min_tokens, ignore_eos and
    reasoning budgets; by default the tokenizer's eos_token_id. `watermark` is the server's, which a
    request may decline.

    A bad field raises ArgumentError, one that logitkit lacks UnsupportedError, and one that is not
    about sampling is ignored.
    """
    require.one_of("engine", engine, ENGINES)
    asked = _sampling_fields(request, engine, "a request")
    usual = _sampling_fields({} if defaults is None else defaults, engine, "defaults")
    if stop_tokens is None:
        stop_tokens = getattr(tokenizer, "eos_token_id", None)
    stops = token_ids(() if stop_tokens is None else stop_tokens, "stop_tokens").tolist()

    settings = _read_in_c(asked, usual, engine) | ({"watermark": watermark} if watermark else {})
    reader, fields = ListReader(settings, engine, tokenizer, stops), usual | asked
    for name in sorted(fields):
        reader.read(_find(engine, name), fields[name])
    if "stop_token_ids" in usual:  # as in vLLM, a request only adds to these
        reader.add_stop_tokens(_find(engine, "stop_token_ids").ids(usual["stop_token_ids"]))
    # A stop token in the prompt closes the reasoning of an earlier turn that was cut off.
    limits_reasoning = not settings.keys().isdisjoint(_REASONING)
    if settings.get("min_tokens") or limits_reasoning:
        reader.add_stop_tokens(stops)
    if settings.get("min_tokens") and "stop_tokens" not in settings:
        raise ArgumentError(f"min_tokens holds back the model's stop tokens; {GIVE_STOP_TOKENS}")
    if engine == "llama.cpp" and "dry_sequence_breakers" not in fields:
        reader.default_breakers(_find(engine, "dry_sequence_breakers"))
    if tokenizer is not None and limits_reasoning and (fragments := utf8_fragments(tokenizer)):
        settings["utf8_fragments"] = dict(fragments)
    return settings


def _c_string(word: str) -> Any:
    """Escaped, so that no NUL ends it early."""
    return ffi.new("char[]", word.encode("unicode_escape"))


def _find(engine: str, name: str) -> Field:
    """A field that is not in the table has no form."""
    if not (info := lib.lk_field_find(engine.encode(), _c_string(name))):
        return Field(name, name, "", info)
    return Field(name, c.text(info.setting) if info.setting else name, c.text(info.form), info)


def _sampling_fields(request: Any, engine: str, what: str) -> dict[str, Any]:
    """Those that are not null, by their names in the library's table."""
    if not isinstance(request, Mapping):
        raise ArgumentError(f"{what} must be a JSON object, not {type(request).__name__}")
    options = request.get("options") if engine == "ollama" else None
    if not isinstance(options, Mapping | None):
        raise refusal("options", "an object", options)
    fields = dict(_flattened(request, engine)) | dict(_flattened(options or {}, engine))
    if (tag := fields.pop("reasoning_budget_end_tag", None)) is not None:
        fields.setdefault("reasoning_budget_end_tags", [tag])
    return fields


def _flattened(
    request: Mapping[str, Any], engine: str, prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """The table calls the field b of the object a "a.b"."""
    for key, value in request.items():
        if (name := f"{prefix}{key}") in PARAMETERS or _find(engine, name).form:
            yield from [] if value is None else [(name, value)]
        elif isinstance(value, Mapping) and not prefix:
            yield from _flattened(value, engine, f"{name}.")


def _c_fields(fields: dict[str, Any], engine: str, sent: dict[Any, Any]) -> Any:
    """An `lk_field[]`. `sent` gets each one's value and its strings, by the address of its name."""
    made = []
    for name, value in fields.items():
        field, words = _find(engine, name), []
        if field.form == "lacking" and value in ([], {}, ""):
            continue
        each = {"name": _c_string(name), "number": as_number(value)}
        if isinstance(value, bool) and not getattr(PARAMETERS.get(field.setting), "whole", True):
            each["number"] = math.nan  # top_p=false means off, and as 0 would be greedy
        elif isinstance(value, str):
            each["text"] = _c_string(value)
        elif isinstance(value, list | tuple) and all(isinstance(word, str) for word in value):
            words = [_c_string(word) for word in value]
            each |= {"words": ffi.new("char *[]", [*words, ffi.NULL]), "word_count": len(words)}
        sent[each["name"]] = value, each, words
        made.append(each)
    return ffi.new("lk_field[]", made)


def _read_in_c(fields: dict[str, Any], defaults: dict[str, Any], engine: str) -> dict[str, Any]:
    sent: dict[Any, Any] = {}
    asked, usual = _c_fields(fields, engine, sent), _c_fields(defaults, engine, sent)
    request = c.struct("lk_request", engine=_c_string(engine), fields=asked, n=len(asked))
    request.defaults, request.default_count, sampler = usual, len(usual), Sampler(1, seed=0)
    status = lib.lk_sampler_set_request(sampler._c, request)
    if refused := request.refused:
        error = refusal(c.text(refused), c.text(request.rule), sent[refused][0])
        raise UnsupportedError(*error.args) if status == lib.LK_ERR_UNSUPPORTED else error
    check(status)
    return sampler.settings
