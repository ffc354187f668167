"""Tokens per second from llama-server and llama-cpp-python, without logitkit and with it.

The server is timed at its client, and started by `logitkit run` as a user would start it.
"""

import argparse
import contextlib
import operator
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import llama_cpp

from bench import timing
from logitkit.command.servers import serving
from logitkit.llama_cpp import enable
from tools.dev import results
from tools.dev.llama_models import DISTILGPT2, model

Case = dict[str, object]
Write = Callable[[int], tuple[int, object]]  # from a seed to a count of tokens, and the text

SMOL, DISTIL = "SmolLM2-135M in Q4_0", "distilgpt2 in Q4_0"
REPACKED = "SmolLM2-135M, repacked LM head"
MODELS: dict[str, Callable[[], Path]] = {
    SMOL: model,
    REPACKED: partial(model, head="q4_0"),
    DISTIL: partial(model, DISTILGPT2),
}

PROMPT = "Once upon a time, in a village by the sea,"
SETTINGS: dict[str, dict[str, Any]] = {
    "chat": {},  # the defaults of both programs
    "penalties": {"repeat_penalty": 1.1, "frequency_penalty": 0.3, "presence_penalty": 0.2},
    "top-p": {"top_k": 0, "min_p": 0, "top_p": 0.9, "temperature": 1},
    "n_probs": {"n_probs": 5},
    "n-gram drafts": {"prompt": "One, two, three, four, five, six, seven. " * 6},
}
NGRAMS = "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 4"

# The model, the server's flags, and the target for each of the settings and number of users.
IN_THE_SERVER = (
    (SMOL, "", {("chat", 1): 1.22, ("chat", 2): 1.25, ("chat", 4): 1.25}),
    (SMOL, "", {("penalties", 1): 0.98, ("top-p", 1): 1.15, ("n_probs", 1): 0.98}),
    (SMOL, NGRAMS, {("n-gram drafts", 1): 1.15}),
    (REPACKED, "", {("chat", 1): 1.1}),
    (DISTIL, "", {("chat", 1): 1.65, ("chat", 2): 1.5, ("chat", 4): 1.5}),
)
IN_PYTHON = {"chat": 1.15, "penalties": 0.98, "top-p": 0.98}
TOKENS, ROUNDS = 48, 12

# Two copies of one model can differ in speed by a tenth, with where their weights land in memory.
# So each side is loaded several times, and the rounds go through the copies.
COPIES = 4


def race(stock: Sequence[Write], ours: Sequence[Write], target: float) -> Case:
    def way(copies: Sequence[Write], texts: list[object], seed: int) -> int:
        count, text = copies[seed % COPIES](seed)
        texts.append(text)
        return count

    theirs: list[object] = []
    mine: list[object] = []
    speeds = timing.compare(partial(way, stock, theirs), partial(way, ours, mine), ROUNDS, target)
    return {**speeds, "same text": f"{sum(map(operator.eq, theirs, mine))} of {len(mine)}"}


def ask_server(complete: Callable[..., Any], settings: str, users: int) -> Write:
    fields: dict[str, Any] = {
        "n_predict": TOKENS if users == 1 else TOKENS // 2,
        "ignore_eos": True,
    }
    fields |= {"prompt": PROMPT, **SETTINGS[settings]}
    fields["prompt"] = [f"{'Well. ' * user}{fields['prompt']}" for user in range(users)]
    complete({**fields, "n_predict": 2})  # puts the prompts in the KV cache

    def write(seed: int) -> tuple[int, object]:
        answer = complete({**fields, "seed": seed})
        replies = answer if isinstance(answer, list) else [answer]
        count = sum(reply["tokens_predicted"] for reply in replies)
        return count, sorted(reply["content"] for reply in replies)

    return write


def in_the_server(threads: int) -> Iterator[Case]:
    for name, flags, targets in IN_THE_SERVER:
        path, options = str(MODELS[name]()), f"--threads {threads} {flags}".split()
        with contextlib.ExitStack() as running:
            sides = [
                [
                    running.enter_context(serving(path, *options, ours=ours))[0]
                    for _ in range(COPIES)
                ]
                for ours in (False, True)
            ]
            for (settings, users), target in targets.items():
                theirs, mine = ([ask_server(it, settings, users) for it in side] for side in sides)
                case = {"model": name, "settings": settings, "users": users, "threads": threads}
                yield case | race(theirs, mine, target)


def ask_llama(llm: Any, settings: Mapping[str, Any]) -> Write:
    llm(PROMPT, max_tokens=2, **settings)

    def write(seed: int) -> tuple[int, object]:
        reply = llm(PROMPT, max_tokens=TOKENS, seed=seed, **settings)
        return reply["usage"]["completion_tokens"], reply["choices"][0]["text"]

    return write


def in_python(threads: int) -> Iterator[Case]:
    options = {"n_threads": threads, "n_threads_batch": threads, "verbose": False}
    sides = [[llama_cpp.Llama(str(model()), **options) for _ in range(COPIES)] for _ in range(2)]
    for llm in sides[1]:
        enable(llm)
    for settings, target in IN_PYTHON.items():
        theirs, mine = ([ask_llama(llm, SETTINGS[settings]) for llm in side] for side in sides)
        yield {"model": SMOL, "settings": settings, "threads": threads} | race(theirs, mine, target)


def first_token(name: str) -> Case:
    """From starting a server to its first token. The round that warms up caches the index."""

    def start(ours: bool, _round: int) -> float:
        with contextlib.ExitStack() as running:
            server = serving(str(MODELS[name]()), ours=ours)
            request = {"prompt": PROMPT, "n_predict": 1}
            return timing.seconds(lambda: running.enter_context(server)[0](request))

    ways = [partial(start, ours) for ours in (False, True)]
    stock, own = map(statistics.median, timing.take_turns(ways, rounds=5))
    late = {"seconds late": own - stock, "seconds late target": "≤ 0.3"}
    return {"model": name, "stock": stock, "logitkit": own, **late}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-llama", description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], metavar="N")
    threads = parser.parse_args().threads
    for make in MODELS.values():
        make()
    server = {"program": "llama-server", "software": "llama.cpp 1.0.0"}
    results.save("first-token-llama-server", [first_token(SMOL), first_token(DISTIL)], **server)
    results.save("tokens-llama-server", [it for n in threads for it in in_the_server(n)], **server)
    package = {"program": "llama-cpp-python"}
    package["software"] = f"llama-cpp-python {llama_cpp.__version__}"
    results.save("tokens-llama-cpp-python", [it for n in threads for it in in_python(n)], **package)


if __name__ == "__main__":
    main()
