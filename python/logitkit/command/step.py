"""The step that `sample` and `explain` look at: logits, a history and a sampler."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import ArgumentError, Sampler
from .._binding import require
from .._binding.arrays import floats
from .._config.precedence import lacks_source
from . import files, settings, tables, values
from .model import Model

USAGE = "(LOGITS... | FILE | --model NAME --prompt TEXT) [options]"


@dataclass(frozen=True)
class Step:
    logits: Any
    sampler: Sampler
    text_of: Callable[[int], str | None]
    token_of: Callable[[str], int]
    stop_tokens: list[int]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("logits and history").add_argument
    about = f"numbers, - for standard input, or a file: text, CSV, {', '.join(files.FORMATS)}"
    add("logits", nargs="*", metavar="LOGITS", help=about)
    add("--row", type=int, metavar="N", help="which row of a matrix; -1 is the last")
    add("--key", "--column", metavar="NAME", help="which array of a file, or column of a table")
    add("--names", type=values.words, metavar="A,B,C", help="a name for each logit's token")
    add("--prompt-ids", type=values.ids, metavar="IDS", help="the prompt that led to the logits")
    add("--output-ids", type=values.ids, metavar="IDS", help="the output so far")
    add("--model", metavar="NAME", help="take the logits from a transformers model or folder")
    add("--prompt", metavar="TEXT", help="the model's prompt")
    add("--chat", action="store_true", default=None, help="put the prompt in the chat template")
    add("--output", metavar="TEXT", help="the model's output so far")
    settings.add_arguments(parser)


def read(arguments: argparse.Namespace) -> Step:
    if arguments.model is not None:
        return _from_model(arguments)
    _refuse(arguments, ("prompt", "output"), "needs --model; with logits, give --{}-ids")
    _refuse(arguments, ("chat",), "needs --model")
    logits = floats(_logits(arguments), "logits", 1)[0]
    if len(logits) == 0:
        raise ArgumentError("there are no logits; give numbers, a file, or --model")
    if (names := arguments.names) is not None:
        require.as_many(len(logits), "logits", len(names), "names")
    sampler = _sampler(arguments, len(logits), arguments.prompt_ids, arguments.output_ids)

    def token_of(text: str) -> int:
        return require.one_of("token named", text, names or ())

    stops = list(sampler.stop_tokens or ())
    return Step(logits, sampler, lambda token: names[token] if names else None, token_of, stops)


def _from_model(arguments: argparse.Namespace) -> Step:
    if arguments.logits:
        raise ArgumentError("give logits or --model, not both; put a prompt in quotes")
    for_logits = ("row", "key", "names", "prompt_ids", "output_ids")
    _refuse(arguments, for_logits, "does not go with --model")
    if arguments.prompt is None:
        raise ArgumentError("--model needs --prompt")
    model = Model(arguments.model, arguments.prompt, bool(arguments.chat))
    output = model.encode(arguments.output or "")
    sampler = _sampler(arguments, model.vocab, model.history, output, model)
    if lacks_source(sampler):
        sampler.source = model.prompt
    if (sampler.min_tokens or sampler.stop_decay_factor != 1) and sampler.stop_tokens is None:
        sampler.stop_tokens = model.stop_tokens
    stops = [*model.stop_tokens, *(sampler.stop_tokens or ())]
    return Step(model.logits_after(output), sampler, model.text_of, model.token_of, stops)


def _sampler(
    arguments: argparse.Namespace,
    vocab: int,
    prompt: list[int] | None,
    output: list[int] | None,
    model: Model | None = None,
) -> Sampler:
    sampler = settings.make_sampler(arguments, vocab, len(prompt or ()), model)
    # The library lets a prompt hold padding, but here an id out of range is a slip.
    check_ids("--prompt-ids", prompt or [], vocab)
    check_ids("--output-ids", output or [], vocab)
    sampler.prompt(prompt or ())
    sampler.accept(output or ())
    return sampler


def check_ids(flag: str, ids: list[int], vocab: int) -> None:
    if wrong := [token for token in ids if not 0 <= token < vocab]:
        raise ArgumentError(f"{flag} must be from 0 to {vocab - 1}, not {wrong[0]}")


def _refuse(arguments: argparse.Namespace, names: tuple[str, ...], why: str) -> None:
    for name in names:
        if getattr(arguments, name) is not None:
            raise ArgumentError(f"--{name.replace('_', '-')} {why.format(name)}")


def _logits(arguments: argparse.Namespace) -> Any:
    text, row, key = " ".join(arguments.logits), arguments.row, arguments.key
    origin = "the logits"
    try:
        if text == "-":
            origin = "standard input"
            if sys.stdin is None:
                raise ArgumentError("it is closed")
            text = tables.decoded(sys.stdin.buffer.read())
        elif len(arguments.logits) == 1 and _names_a_file(text):
            origin, path = text, Path(text)
            if path.suffix.lower() in files.FORMATS:
                return files.logits_in(path, row, key)
            text = tables.decoded(path.read_bytes())
        return tables.logits_in(text, row, key)
    except (argparse.ArgumentTypeError, ArgumentError) as error:
        raise ArgumentError(f"{origin}: {error}") from error


def _names_a_file(word: str) -> bool:
    """A number stays a number, even where a file has that name."""
    try:
        values.numbers(word)
    except argparse.ArgumentTypeError:
        return os.path.exists(word) or re.search(r"\.[a-zA-Z]\w*$", word) is not None  # noqa: PTH110
    return False
