"""Generate from one prompt under several settings, and measure how each text repeats itself.

Each --with is a column: presets, and parameters as NAME=NUMBER. Other settings hold for all.

  logitkit compare --model openai-community/gpt2 --prompt "The old house" \\
      --with temperature=0 --with "temperature=0 repetition_penalty=1.3" --with story
"""

import argparse
import bisect
import itertools
import re
from argparse import ArgumentTypeError
from collections.abc import Sequence
from typing import Any

from .. import PARAMETERS, PRESETS
from .._binding.require import unknown
from .._config.precedence import with_presets
from . import settings, values
from .model import Model
from .text import escaped, percent, table, terminal_width, wrapped

USAGE = "--model NAME --prompt TEXT [--with SETTINGS]... [options]"

_USUAL = ("temperature=0", "temperature=0 repetition_penalty=1.3", "temperature=0.8 top_p=0.95")
_NARROWEST = 24


def _variant(text: str) -> tuple[str, dict[str, Any]]:
    """A column's heading, and its settings."""
    presets, parameters = [], {}
    for word in values.words(re.sub(r"\s*=\s*", "=", text)):
        name, equals, value = word.partition("=")
        name = name.replace("-", "_") if equals else name
        if name not in (known := PARAMETERS if equals else PRESETS):
            raise ArgumentTypeError(unknown("parameter" if equals else "preset", name, known))
        if equals:
            parameters[name] = values.number(value)
        else:
            presets.append(name)
    return text.strip() or "defaults", with_presets(presets, parameters)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model", required=True, metavar="NAME", help="a transformers model, by its name or folder"
    )
    add("--prompt", required=True, metavar="TEXT", help="the text to continue")
    add("--chat", action="store_true", help="put the prompt in the chat template")
    about = f"the settings of one column; the default is three: {'; '.join(_USUAL)}"
    add("--with", dest="variants", type=_variant, action="append", metavar="SETTINGS", help=about)
    about = "how many tokens to generate for each column (default 60)"
    add("--max-tokens", type=values.count(10**5), default=60, metavar="N", help=about)
    settings.add_arguments(parser)


def repetition(tokens: Sequence[int]) -> dict[str, float]:
    """The shares of tokens and of 4-grams that occurred before, and the longest such run."""

    def repeated(n: int) -> float:
        ngrams = [tuple(tokens[i : i + n]) for i in range(len(tokens) - n + 1)]
        return 1 - len(set(ngrams)) / len(ngrams) if ngrams else 0.0

    # If a run repeats then so do its parts, so the longest can be found by halving.
    longest = bisect.bisect(range(1, len(tokens)), False, key=lambda n: not repeated(n))
    return {
        "repeated_tokens": repeated(1),
        "repeated_4grams": repeated(4),
        "longest_repeat": longest,
    }


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    variants = arguments.variants or [_variant(text) for text in _USUAL]
    model = Model(arguments.model, arguments.prompt, arguments.chat)
    samplers = [
        settings.make_sampler(arguments, model.vocab, len(model.history), model, own)
        for _, own in variants
    ]
    columns = []
    for (name, _), sampler in zip(variants, samplers, strict=True):
        tokens = model.generate_like(sampler, arguments.max_tokens)
        column = {"name": name, "settings": settings.shown(sampler), "text": model.decode(tokens)}
        columns.append(column | {"tokens": tokens} | repetition(tokens))
    return {"prompt": arguments.prompt, "seed": samplers[0].seed, "columns": columns}


def show(result: dict[str, Any]) -> str:
    """Side by side, in as many bands as the terminal's width needs."""
    columns, room = result["columns"], terminal_width() + 2
    across = max(1, min(len(columns), room // (_NARROWEST + 2)))
    bands = [columns[start : start + across] for start in range(0, len(columns), across)]
    return "\n\n".join(_band(band, max(room // across - 2, _NARROWEST)) for band in bands)


def _band(columns: list[dict[str, Any]], width: int) -> str:
    def side_by_side(blocks: list[list[str]]) -> list[tuple[str, ...]]:
        return list(itertools.zip_longest(*blocks, fillvalue=""))

    rule = [("-" * width,) * len(columns)]
    names = [wrapped(escaped(column["name"]), width) for column in columns]
    texts = [wrapped(escaped(column["text"].replace("\\", "\\\\")), width) for column in columns]
    figures = [
        [
            f"tokens            {len(column['tokens']):>6}",
            f"repeated tokens   {percent(column['repeated_tokens']):>6}",
            f"repeated 4-grams  {percent(column['repeated_4grams']):>6}",
            f"longest repeat    {column['longest_repeat']:>6}",
        ]
        for column in columns
    ]
    rows = side_by_side(names) + rule + side_by_side(texts) + rule + side_by_side(figures)
    return table(rows, left=range(len(columns)))
