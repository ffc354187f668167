"""The fields of a request that are no plain number: lists of tokens, biases, text and the seed."""

import math
import numbers
import re
import reprlib
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._binding.errors import ArgumentError
from .._binding.library import MAX_VOCAB
from .precedence import summed
from .text import Tokenizer, breaker_sequences, encoded, encoded_plainly, word_sequences

GIVE_STOP_TOKENS = "give stop_tokens, or a tokenizer that has an eos_token_id"
_DEFAULT_BREAKERS = ("\n", ":", '"', "*")  # llama.cpp's
_MOST_BREAKERS = 64  # of text, as each costs a search of the vocabulary


def refusal(name: str, rule: str, value: Any) -> ArgumentError:
    return ArgumentError(f"{name} must be {rule}, not {reprlib.repr(value)}")


def as_number(value: Any) -> float:
    """NaN for anything else."""
    try:
        return float(value) if isinstance(value, numbers.Real) else math.nan
    except OverflowError:
        return math.nan


class Field(NamedTuple):
    """An entry of the library's table: see lk_field_info."""

    name: str
    setting: str
    form: str
    info: Any

    def require(self, holds: object, rule: str, value: Any) -> None:
        if not holds:
            raise refusal(self.name, rule, value)

    def ids(self, value: Any) -> list[int]:
        are_ids = isinstance(value, list | tuple) and all(
            isinstance(x, numbers.Integral) and not isinstance(x, bool) and 0 <= int(x) < MAX_VOCAB
            for x in value
        )
        self.require(are_ids, "a list of token ids", value)
        return list(map(int, value))


@dataclass
class ListReader:
    """Adds fields to `settings`. It has a method for each form of field that C does not read."""

    settings: dict[str, Any]
    engine: str
    tokenizer: Tokenizer | None
    models_stop_tokens: list[int]

    def read(self, field: Field, value: Any) -> None:
        if method := getattr(self, f"_read_{field.form.replace(' ', '_')}", None):
            method(field, value)

    def add_stop_tokens(self, ids: list[int]) -> None:
        if joined := list(dict.fromkeys([*self.settings.get("stop_tokens", ()), *ids])):
            self.settings["stop_tokens"] = joined

    def default_breakers(self, field: Field) -> None:
        if self.tokenizer is not None:
            self._read_breakers(field, _DEFAULT_BREAKERS)
        elif self.settings.get("dry_multiplier"):
            why = f"llama.cpp's default {field.name} are text"
            warnings.warn(f"{why}, so DRY has none without a tokenizer", stacklevel=3)

    def _tokenized(self, field: Field, text: str, how: Callable[[Tokenizer, str], Any]) -> Any:
        if self.tokenizer is None:
            shown = reprlib.repr(text)
            raise ArgumentError(f"{field.name} has the text {shown}, which needs a tokenizer")
        is_valid = not re.search("[\ud800-\udfff]", text)  # JSON can spell half a character
        field.require(is_valid, "valid Unicode", text)
        return how(self.tokenizer, text)

    def _read_seed(self, field: Field, value: Any) -> None:
        """The library has checked it, but as a double, which holds only 53 bits."""
        field.require(not isinstance(value, bool), "a whole number", value)
        if value not in (field.info.initial, field.info.off):
            self.settings["seed"] = int(value) % 2**64

    def _read_ids(self, field: Field, value: Any) -> None:
        if ids := field.ids(value):
            self.settings[field.setting] = ids
        field.require(ids or field.setting != "allowed_ids", "at least one token", value)

    def _read_bias(self, field: Field, value: Any) -> None:
        rule, pairs = "tokens, each with a number or false", []
        if isinstance(value, Mapping):  # JSON writes each id as a string
            an_id = r"\s*[-+]?[0-9]{1,99}" + ("" if self.engine == "llama.cpp" else r"\s*")
            value = [
                (int(key) if re.fullmatch(an_id, str(key), re.ASCII) else key, bias)
                for key, bias in value.items()
            ]
        field.require(isinstance(value, list | tuple), rule, value)
        for entry in value:
            field.require(isinstance(entry, list | tuple) and len(entry) == 2, rule, entry)
            (token, bias), number = entry, as_number(entry[1])
            field.require(bias is not True and not math.isnan(number), rule, entry)
            number = min(max(number, field.info.least), field.info.greatest)
            is_text = isinstance(token, str)
            ids = self._tokenized(field, token, encoded_plainly) if is_text else field.ids([token])
            pairs += [(each, -math.inf if bias is False else number) for each in ids]
        self._add_bias(pairs)

    def _add_bias(self, pairs: list[tuple[int, float]]) -> None:
        if pairs:
            self.settings["bias"] = summed(sorted([*self.settings.get("bias", {}).items(), *pairs]))

    def _read_switch(self, field: Field, value: Any) -> None:
        field.require(isinstance(value, bool), "true or false", value)
        if not value:
            self.settings.pop(field.setting, None)

    def _read_stop_ban(self, field: Field, value: Any) -> None:
        field.require(isinstance(value, bool), "true or false", value)
        if value and not self.models_stop_tokens:
            raise ArgumentError(f"{field.name} bans the model's stop tokens; {GIVE_STOP_TOKENS}")
        self._add_bias([(token, -math.inf) for token in self.models_stop_tokens if value])

    def _tag_tokens(self, field: Field, tag: Any) -> list[int]:
        if isinstance(tag, str):
            return self._tokenized(field, tag, encoded) if tag else []
        return field.ids(tag)

    def _read_tag(self, field: Field, value: Any) -> None:
        self._read_ids(field, self._tag_tokens(field, value))

    def _read_tags(self, field: Field, value: Any) -> None:
        """Each ends the reasoning, and the first is the one that is forced."""
        field.require(isinstance(value, list | tuple), "a list", value)
        ends = _distinct(filter(None, (self._tag_tokens(field, tag) for tag in value)))
        if ends:
            self.settings["reasoning_end"] = ends[0]
        if ends[1:]:
            self.settings["reasoning_other_ends"] = ends[1:]

    def _read_words(self, field: Field, value: Any, of_text: Any = word_sequences) -> None:
        """Each entry is text, or a list of ids."""
        field.require(isinstance(value, list | tuple), "a list", value)
        found: list[Any] = []
        for entry in dict.fromkeys(x if isinstance(x, str) else (*field.ids(x),) for x in value):
            is_text = isinstance(entry, str)
            sequences = self._tokenized(field, str(entry), of_text) if is_text else [entry]
            if not all(sequences):
                raise refusal(f"each of {field.name}", "at least one token", entry)
            found += sequences
        if found:
            self.settings[field.setting] = _distinct(found)

    def _read_breakers(self, field: Field, value: Any) -> None:
        if self.settings.get("dry_multiplier"):
            texts = {x for x in value if type(x) is str} if isinstance(value, list) else ()
            field.require(len(texts) <= _MOST_BREAKERS, f"at most {_MOST_BREAKERS} strings", value)
            self._read_words(field, value, breaker_sequences)


def _distinct(sequences: Iterable[Sequence[int]]) -> list[list[int]]:
    return list(map(list, dict.fromkeys(map(tuple, sequences))))
