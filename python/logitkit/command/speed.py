"""Compare tokens per second without logitkit and with it, and check that the text is the same.

logitkit speed --model HuggingFaceTB/SmolLM2-135M-Instruct   # in transformers
logitkit speed --model model.gguf                            # in llama-server
"""

import argparse
import signal
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import servers, values
from .model import Model
from .text import keywords, quoted, table, terminal_width, wrapped

USAGE = "--model NAME [--prompt TEXT] [options]"

_PROMPT = "The keeper of the lighthouse climbed the stairs every night, and"
_CHAT = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}
_SETTINGS: dict[str, dict[str, dict[str, Any]]] = {
    "transformers": {"greedy": {"no_repeat_ngram_size": 3}, "chat": {"do_sample": True, **_CHAT}},
    "llama-server": {"greedy": {"temperature": 0}, "chat": _CHAT},
}
_ROUNDS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = "a transformers model or folder, or a .gguf file"
    add("--model", required=True, metavar="NAME", help=about)
    add("--prompt", default=_PROMPT, metavar="TEXT", help="the text to continue")
    about = "how many tokens to generate (default 48)"
    add("--tokens", type=values.count(10**5), default=48, metavar="N", help=about)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    host = _in_llama_server if arguments.model.lower().endswith(".gguf") else _in_transformers
    return {"prompt": arguments.prompt} | host(arguments.model, arguments.prompt, arguments.tokens)


def _race(count: int, host: str, name: str, write: Callable[..., str]) -> dict[str, Any]:
    """Times `write(settings, with logitkit)`. The two take turns, so both get the same noise."""
    settings = _SETTINGS[host][name]
    speeds: dict[str, list[float]] = {host: [], "logitkit": []}
    texts = {}
    for way in [*speeds] * _ROUNDS:
        start = time.perf_counter()
        texts[way] = write(settings, way != host)
        speeds[way].append(count / (time.perf_counter() - start))
    return {
        "name": name,
        "settings": settings,
        "tokens_a_second": {way: statistics.median(each) for way, each in speeds.items()},
        "text": texts["logitkit"],
        "reference": host,
        "reference_text": texts[host],
    }


def _in_transformers(name: str, prompt: str, count: int) -> dict[str, Any]:
    model = Model(name, prompt)
    model.check_context(count)
    start = time.perf_counter()
    model.generate(1, ours=True, head=True)
    seconds = time.perf_counter() - start

    def write(settings: dict[str, Any], ours: bool, head: bool = True) -> str:
        settings = settings | ({"seed": 0, "head": head} if ours else {})
        return model.decode(model.generate(count, ours=ours, min_new_tokens=count, **settings))

    greedy, chat = (_race(count, "transformers", name, write) for name in ("greedy", "chat"))
    chat["reference"] = "logitkit with the whole LM head"  # transformers' random numbers differ
    chat["reference_text"] = write(chat["settings"], True, head=False)
    return {"index_seconds": seconds, "runs": [greedy, chat]}


def _in_llama_server(file: str, prompt: str, count: int) -> dict[str, Any]:
    Path(file).stat()  # llama-server's last words would not say that it is missing
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # stops the servers
    asked = {"prompt": prompt, "n_predict": count, "seed": 0}
    asked |= {"ignore_eos": True, "cache_prompt": False}
    with servers.serving(file, ours=False) as (theirs, _):
        start = time.perf_counter()
        with servers.serving(file, ours=True) as (with_us, log):
            with_us(asked | {"n_predict": 2})
            seconds = time.perf_counter() - start

            def write(settings: dict[str, Any], ours: bool) -> str:
                return str((with_us if ours else theirs)(asked | settings)["content"])

            runs = [_race(count, "llama-server", name, write) for name in ("greedy", "chat")]
            said = [line for line in servers.lines_of(log) if line.startswith("logitkit:")]
    return {"index_seconds": seconds, "runs": runs, "log": said}


def show(result: dict[str, Any]) -> str:
    lines, rows = [], [["tokens per second", *result["runs"][0]["tokens_a_second"], "times"]]
    for each in result["runs"]:
        same = each["text"] == each["reference_text"]
        lines += [f"{each['name']}: {keywords(each['settings'])}", quoted(each["text"])]
        lines.append(f"{each['reference']} wrote {'the same' if same else 'another'} text")
        lines += [""] if same else [quoted(each["reference_text"]), ""]
        theirs, ours = each["tokens_a_second"].values()
        rows.append([each["name"], f"{theirs:.1f}", f"{ours:.1f}", f"{ours / theirs:.2f}"])
    texts = "\n".join(part for line in lines for part in wrapped(line, terminal_width()))
    started = f"Starting, which builds or opens the index, took {result['index_seconds']:.1f} s."
    return "\n".join([texts, table(rows, left=(0,)), "", started, *result.get("log", ())])
