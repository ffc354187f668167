"""A request to another engine as a sampler's settings.

The library has the names, and reads the numbers and the order. Lists and text are read here.
"""

import itertools
import math
import numbers
import re
import reprlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from logitkit._core import ffi, lib

from .._binding.arrays import Array, token_ids
from .._binding.errors import ArgumentError, UnsupportedError, check, choice, text
from .._binding.library import MAX_VOCAB, PARAMETERS
from .._sampling.sampler import Sampler
from .._sampling.utf8 import utf8_fragments
from .._sampling.watermark import Watermark
from .layers import summed
from .text import Tokenizer, breaker_sequences, encoded, encoded_plainly, word_sequences

ENGINES = tuple(map(text, itertools.takewhile(bool, map(lib.lk_engine_name, itertools.count()))))

_DEFAULT_BREAKERS = ("\n", ":", '"', "*")  # llama.cpp's
_MOST_BREAKERS = 64  # of text
_REASONING = ("reasoning_budget", "reasoning_soft_budget", "loop_ends_reasoning", "reasoning_end")
_GIVE_STOPS = "give stop_tokens, or a tokenizer that has an eos_token_id"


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
    choice("engine", engine, ENGINES)
    asked = _sampling_fields(request, engine, "a request")
    usual = _sampling_fields({} if defaults is None else defaults, engine, "defaults")
    if stop_tokens is None:
        stop_tokens = getattr(tokenizer, "eos_token_id", None)
    stops = token_ids(() if stop_tokens is None else stop_tokens, "stop_tokens").tolist()

    settings = _numbers(asked, usual, engine)
    if watermark is not None:
        settings["watermark"] = watermark
    reader, fields = _Reader(settings, engine, tokenizer, stops), usual | asked
    for name in sorted(fields):
        info = _find(engine, name)
        if info and (read := _FORMS.get(text(info.form))):
            read(reader, info, fields[name])
    if "stop_token_ids" in usual:  # as in vLLM, a request only adds to these
        reader.add_stop_tokens(_ids(_find(engine, "stop_token_ids"), usual["stop_token_ids"]))
    may_end_a_thought = not settings.keys().isdisjoint(_REASONING)
    if settings.get("min_tokens") or may_end_a_thought:  # they end a turn that was cut off
        reader.add_stop_tokens(stops)
    if settings.get("min_tokens") and "stop_tokens" not in settings:
        raise ArgumentError(f"min_tokens holds back the model's stop tokens; {_GIVE_STOPS}")
    if engine == "llama.cpp" and "dry_sequence_breakers" not in fields:
        reader.default_breakers(_find(engine, "dry_sequence_breakers"))
    if tokenizer is not None and may_end_a_thought and (fragments := utf8_fragments(tokenizer)):
        settings["utf8_fragments"] = dict(fragments)
    return settings


def _c_string(word: str) -> Any:
    """With no NUL to end it early."""
    return ffi.new("char[]", word.encode("unicode_escape"))


def _find(engine: str, name: str) -> Any:
    return lib.lk_field_find(engine.encode(), _c_string(name))


def _sampling_fields(request: Any, engine: str, what: str) -> dict[str, Any]:
    """Those that are not null, by their names in the library's table."""
    if not isinstance(request, Mapping):
        raise ArgumentError(f"{what} must be a JSON object, not {type(request).__name__}")
    options = request.get("options") if engine == "ollama" else None
    if not isinstance(options, Mapping | None):
        raise _refusal("options", "an object", options)
    fields = dict(_flattened(request, engine)) | dict(_flattened(options or {}, engine))
    if (tag := fields.pop("reasoning_budget_end_tag", None)) is not None:
        fields.setdefault("reasoning_budget_end_tags", [tag])
    return fields


def _flattened(request: Mapping[str, Any], engine: str) -> Iterator[tuple[str, Any]]:
    for name, value in request.items():
        inner = value.items() if isinstance(value, Mapping) and not _find(engine, str(name)) else ()
        for path, each in [(str(name), value), *((f"{name}.{key}", x) for key, x in inner)]:
            if each is not None and (path in PARAMETERS or _find(engine, path)):
                yield path, each


def _refusal(name: str, rule: str, value: Any) -> ArgumentError:
    return ArgumentError(f"{name} must be {rule}, not {reprlib.repr(value)}")


def _number(value: Any) -> float:
    """NaN for anything else."""
    try:
        return float(value) if isinstance(value, numbers.Real) else math.nan
    except OverflowError:
        return math.nan


class _Fields:
    """An array of lk_field in `c`. `sent` has each one's value, by the address of its name."""

    def __init__(self, fields: dict[str, Any], engine: str) -> None:
        self.sent: dict[Any, Any] = {}
        self._kept: list[Any] = []
        for name, value in fields.items():
            info = _find(engine, name)
            if not (info and text(info.form) == "lacking" and value in ([], {}, "")):
                self._add(name, text(info.setting) if info and info.setting else name, value)
        self.c = ffi.new("lk_field[]", [field for field, _ in self._kept])

    def _add(self, name: str, setting: str, value: Any) -> None:
        field, words = {"name": _c_string(name), "number": _number(value)}, []
        if isinstance(value, bool) and setting in PARAMETERS and not PARAMETERS[setting].whole:
            field["number"] = math.nan  # top_p=false means off, and as 0 would be greedy
        elif isinstance(value, str):
            field["text"] = _c_string(value)
        elif isinstance(value, list | tuple) and all(isinstance(word, str) for word in value):
            words = [_c_string(word) for word in value]
            field |= {"words": ffi.new("char *[]", [*words, ffi.NULL]), "word_count": len(words)}
        self.sent[field["name"]] = value
        self._kept.append((field, words))


def _numbers(fields: dict[str, Any], defaults: dict[str, Any], engine: str) -> dict[str, Any]:
    """What the library makes of the fields."""
    asked, usual, name = _Fields(fields, engine), _Fields(defaults, engine), _c_string(engine)
    request = ffi.new("lk_request *", (ffi.sizeof("lk_request"), name, asked.c, len(asked.c)))
    request.defaults, request.default_count = usual.c, len(usual.c)
    sampler = Sampler(1, seed=0)
    status = lib.lk_sampler_set_request(sampler._c, request)
    if refused := request.refused:
        error = _refusal(text(refused), text(request.rule), (usual.sent | asked.sent)[refused])
        raise UnsupportedError(*error.args) if status == lib.LK_ERR_UNSUPPORTED else error
    check(status)
    return sampler.settings


def _is_id(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _ids(info: Any, value: Any) -> list[int]:
    if not isinstance(value, list | tuple) or not all(
        _is_id(x) and 0 <= x < MAX_VOCAB for x in value
    ):
        raise _refusal(text(info.name), "a list of token ids", value)
    return list(map(int, value))


def _switch(info: Any, value: Any) -> bool:
    if not isinstance(value, bool):
        raise _refusal(text(info.name), "true or false", value)
    return value


class _Reader:
    """Adds each field that is no plain number to `settings`."""

    def __init__(
        self, settings: dict[str, Any], engine: str, tokenizer: Tokenizer | None, stops: list[int]
    ) -> None:
        self._engine = engine
        self.settings, self._given_tokenizer, self._stops = settings, tokenizer, stops

    def _tokenizer(self, info: Any, word: str) -> Tokenizer:
        if self._given_tokenizer is None:
            raise ArgumentError(
                f"{text(info.name)} has the text {reprlib.repr(word)}, which needs a tokenizer"
            )
        if re.search("[\ud800-\udfff]", word):  # JSON can spell half a character
            raise _refusal(text(info.name), "valid Unicode", word)
        return self._given_tokenizer

    def seed(self, info: Any, value: Any) -> None:
        """The library has checked it, but as a double, which holds only 53 bits."""
        if isinstance(value, bool):
            raise _refusal("seed", "a whole number", value)
        if value not in (info.initial, info.off):
            self.settings["seed"] = int(value) % 2**64

    def ids(self, info: Any, value: Any) -> None:
        if ids := _ids(info, value):
            self.settings[text(info.setting)] = ids
        elif text(info.setting) == "allowed_ids":
            raise _refusal(text(info.name), "at least one token", value)

    def add_stop_tokens(self, ids: list[int]) -> None:
        if joined := list(dict.fromkeys([*self.settings.get("stop_tokens", ()), *ids])):
            self.settings["stop_tokens"] = joined

    def _add_bias(self, pairs: list[tuple[int, float]]) -> None:
        if pairs:
            self.settings["bias"] = summed(sorted([*self.settings.get("bias", {}).items(), *pairs]))

    def bias(self, info: Any, value: Any) -> None:
        name, rule = text(info.name), "tokens, each with a number or false"
        if isinstance(value, Mapping):  # JSON writes each id as a string
            an_id = r"\s*[-+]?[0-9]{1,99}" + ("" if self._engine == "llama.cpp" else r"\s*")
            value = [
                (int(key) if re.fullmatch(an_id, str(key), re.ASCII) else key, bias)
                for key, bias in value.items()
            ]
        if not isinstance(value, list | tuple):
            raise _refusal(name, rule, value)
        pairs = []
        for entry in value:
            if not isinstance(entry, list | tuple) or len(entry) != 2:
                raise _refusal(name, rule, entry)
            token, bias = entry
            if bias is True or math.isnan(number := _number(bias)):
                raise _refusal(name, rule, entry)
            number = -math.inf if bias is False else min(max(number, info.least), info.greatest)
            if isinstance(token, str):
                ids = encoded_plainly(self._tokenizer(info, token), token)
            else:
                ids = _ids(info, [token])
            pairs += [(each, number) for each in ids]
        self._add_bias(pairs)

    def switch(self, info: Any, value: Any) -> None:
        if not _switch(info, value):
            self.settings.pop(text(info.setting), None)

    def stop_ban(self, info: Any, value: Any) -> None:
        if _switch(info, value) and not self._stops:
            raise ArgumentError(f"{text(info.name)} bans the model's stop tokens; {_GIVE_STOPS}")
        self._add_bias([(token, -math.inf) for token in self._stops if value])

    def _tag_tokens(self, info: Any, tag: Any) -> list[int]:
        if isinstance(tag, str):
            return encoded(self._tokenizer(info, tag), tag) if tag else []
        return _ids(info, tag)

    def tag(self, info: Any, value: Any) -> None:
        self.ids(info, self._tag_tokens(info, value))

    def tags(self, info: Any, value: Any) -> None:
        """Each ends a thought, and the first is the one that is forced."""
        if not isinstance(value, list | tuple):
            raise _refusal(text(info.name), "a list", value)
        each = (tuple(self._tag_tokens(info, tag)) for tag in value)
        ends = list(map(list, dict.fromkeys(filter(None, each))))
        if ends:
            self.settings["reasoning_end"] = ends[0]
        if ends[1:]:
            self.settings["reasoning_other_ends"] = ends[1:]

    def _sequences(
        self, info: Any, value: Any, of_text: Callable[[Tokenizer, str], Sequence[Sequence[int]]]
    ) -> None:
        """Each entry is text, or a list of ids."""
        if not isinstance(value, list | tuple):
            raise _refusal(text(info.name), "a list", value)
        found: dict[tuple[int, ...], None] = {}
        for entry in dict.fromkeys(
            x if isinstance(x, str) else tuple(_ids(info, x)) for x in value
        ):
            sequences = (
                of_text(self._tokenizer(info, entry), entry) if isinstance(entry, str) else [entry]
            )
            if not all(sequences):
                raise _refusal(f"each of {text(info.name)}", "at least one token", entry)
            found |= dict.fromkeys(map(tuple, sequences))
        if found:
            self.settings[text(info.setting)] = list(map(list, found))

    def words(self, info: Any, value: Any) -> None:
        self._sequences(info, value, word_sequences)

    def breakers(self, info: Any, value: Any) -> None:
        if not self.settings.get("dry_multiplier"):
            return
        if isinstance(value, list) and len({x for x in value if type(x) is str}) > _MOST_BREAKERS:
            raise _refusal(text(info.name), f"at most {_MOST_BREAKERS} strings", value)
        self._sequences(info, value, breaker_sequences)

    def default_breakers(self, info: Any) -> None:
        if self._given_tokenizer is not None:
            self.breakers(info, _DEFAULT_BREAKERS)
        elif self.settings.get("dry_multiplier"):
            warnings.warn(
                "llama.cpp's default dry_sequence_breakers are text, so DRY has none without a "
                "tokenizer",
                stacklevel=3,
            )


_FORMS: dict[str, Callable[[_Reader, Any, Any], None]] = {
    "seed": _Reader.seed,
    "ids": _Reader.ids,
    "bias": _Reader.bias,
    "switch": _Reader.switch,
    "stop ban": _Reader.stop_ban,
    "tag": _Reader.tag,
    "tags": _Reader.tags,
    "words": _Reader.words,
    "breakers": _Reader.breakers,
}
