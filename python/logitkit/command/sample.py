"""Draw tokens from logits.

Prints a line for each draw: the token's id, and its text if it has one.

  logitkit sample 2.0 1.4 0.9 -0.5 --top-p 0.9 --count 5
"""

import argparse
import functools
from typing import Any

from . import settings, step, values
from .text import quoted

USAGE = step.USAGE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--count", type=values.count(10**6), default=1, metavar="N", help="how many tokens to draw")
    add("--accept", action="store_true", help="add each token to the output, so penalties see it")
    step.add_arguments(parser)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    taken = step.read(arguments)
    text_of = functools.cache(taken.text_of)
    tokens = []
    for _ in range(arguments.count):
        drawn = taken.sampler.sample_logprobs(
            taken.logits, mode="processed", accept=arguments.accept
        )
        tokens.append({"id": drawn.token, "text": text_of(drawn.token), "logprob": drawn.logprob})
    return {"seed": taken.sampler.seed, "settings": settings.shown(taken.sampler), "tokens": tokens}


def show(result: dict[str, Any]) -> str:
    return "\n".join(
        str(token["id"]) if token["text"] is None else f"{token['id']}\t{quoted(token['text'])}"
        for token in result["tokens"]
    )
