"""Generate with transformers alone and with logitkit's head: the same text, and both speeds.

logitkit speed --model distilbert/distilgpt2
"""

import argparse
import statistics
import time
from typing import Any

from . import values
from .model import Model
from .text import keywords, quoted, table, terminal_width, wrapped

USAGE = "--model NAME [--prompt TEXT] [options]"

_PROMPT = "The keeper of the lighthouse climbed the stairs every night, and"
_SETTINGS: dict[str, dict[str, Any]] = {
    "greedy": {"no_repeat_ngram_size": 3},
    "chat": {"do_sample": True, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8},
}
_ROUNDS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="NAME", help="a transformers model or folder")
    add("--prompt", default=_PROMPT, metavar="TEXT", help="the text to go on from")
    add("--tokens", type=values.count(10**5), default=48, metavar="N", help="the default is 48")


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    model, count = Model(arguments.model, arguments.prompt, dtype="float32"), arguments.tokens
    model.check_room(count)
    start = time.perf_counter()
    model.write(1, ours=True, head=True)
    result = {"prompt": arguments.prompt, "index_seconds": time.perf_counter() - start}
    return result | {"runs": [_race(model, name, count) for name in _SETTINGS]}


def _race(model: Model, name: str, count: int) -> dict[str, Any]:
    """The two take turns, so that the machine's drift reaches them alike."""
    settings: dict[str, Any] = _SETTINGS[name] | {"min_new_tokens": count}
    ways: dict[str, dict[str, Any]] = {
        "transformers": {"ours": False},
        "logitkit": {"ours": True, "seed": 0, "head": True},
    }
    speeds: dict[str, list[float]] = {way: [] for way in ways}
    tokens = {}
    for _ in range(_ROUNDS):
        for way, options in ways.items():
            start = time.perf_counter()
            tokens[way] = model.write(count, **options, **settings)
            speeds[way].append(len(tokens[way]) / (time.perf_counter() - start))
    # transformers draws with other random numbers, so sampled text is held against our own.
    sampled = settings.get("do_sample")
    expected = (
        model.write(count, ours=True, seed=0, **settings) if sampled else tokens["transformers"]
    )
    return {
        "name": name,
        "settings": _SETTINGS[name],
        "tokens_a_second": {way: statistics.median(each) for way, each in speeds.items()},
        "text": model.decode(tokens["logitkit"]),
        "reference": "logitkit without its head" if sampled else "transformers",
        "reference_text": model.decode(expected),
    }


def show(result: dict[str, Any]) -> str:
    lines, rows = [], [["tokens a second", "transformers", "logitkit", "times"]]
    for each in result["runs"]:
        same = each["text"] == each["reference_text"]
        lines += [f"{each['name']}: {keywords(each['settings'])}", quoted(each["text"])]
        lines.append(f"{each['reference']} wrote {'the same' if same else 'another'} text")
        lines += [""] if same else [quoted(each["reference_text"]), ""]
        theirs, ours = each["tokens_a_second"].values()
        rows.append([each["name"], f"{theirs:.1f}", f"{ours:.1f}", f"{ours / theirs:.2f}"])
    texts = "\n".join(part for line in lines for part in wrapped(line, terminal_width()))
    built = f"The first call, which builds the index, took {result['index_seconds']:.1f} s."
    return f"{texts}\n{table(rows, left=(0,))}\n\n{built}"
