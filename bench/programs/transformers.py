"""Tokens per second of transformers' generate: unmodified, with our sampler, and skipping the LM
head too.

Each time is of a whole call, prompt included, and each round has another prompt. The index is built
beforehand, from the model's own text and not from these prompts.
"""

import argparse
import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

from bench import timing
from logitkit.transformers import generate
from tools.dev import results

_MODELS = ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
_CHAT_TARGETS = {"distilgpt2": 2.1, "SmolLM2-135M-Instruct": 1.2}  # and 0.98 for anything else
_PROMPTS = (
    "The keeper of the lighthouse climbed the stairs every night, and",
    "Researchers reported on Tuesday that the new battery",
    "def read_settings(path):\n    with open(path) as",
)
_CHAT = {"do_sample": True, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}
_SETTINGS: dict[str, dict[str, Any]] = {
    "greedy": {},
    "chat": _CHAT,
    "penalties": _CHAT | {"repetition_penalty": 1.1, "no_repeat_ngram_size": 4},
    "top-p": {"do_sample": True, "top_k": 0, "top_p": 0.9},  # needs every logit
}
# The settings, the rows of a batch, and the threads.
_PUBLISHED = (("chat", 1, 1), ("chat", 1, 2), ("top-p", 1, 1), ("chat", 4, 2))


def _race(
    model: Any, prompts: list[Any], options: dict[str, Any], rounds: int, target: float
) -> dict[str, object]:
    texts: dict[tuple[Any, int], torch.Tensor] = {}

    def write(way: Callable[..., Any], number: int) -> int:
        prompt = prompts[number % len(prompts)]
        torch.manual_seed(number)
        texts[way, number] = way(model, prompt, attention_mask=torch.ones_like(prompt), **options)
        return int(texts[way, number].numel() - prompt.numel())

    ways = [type(model).generate, functools.partial(generate, head=False), generate]
    stock, sampler, ours = timing.take_turns(
        [timing.tokens_per_second(functools.partial(write, way)) for way in ways], rounds
    )
    if not all(torch.equal(texts[ways[1], n], texts[ways[2], n]) for n in range(rounds + 1)):
        raise SystemExit("skipping the LM head changed the text")
    alone = timing.speedup(stock, sampler)["times"]
    return {**timing.speedup(stock, ours, target), "times, sampler alone": alone}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-python transformers", description=__doc__)
    parser.add_argument("models", nargs="*", default=_MODELS)
    parser.add_argument("--settings", nargs="+", choices=_SETTINGS)
    parser.add_argument("--rows", nargs="+", type=int, help="sizes of a batch")
    parser.add_argument("--threads", nargs="+", type=int)
    parser.add_argument("--tokens", type=int, default=32, help="of each row")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    chosen = itertools.product(args.settings or ["chat"], args.rows or [1], args.threads or [1])
    plan = list(chosen if args.settings or args.rows or args.threads else _PUBLISHED)
    logging.set_verbosity_error()
    logging.disable_progress_bar()

    cases = []
    for repository in args.models:
        model = AutoModelForCausalLM.from_pretrained(repository, dtype="auto")
        tokenizer, name = AutoTokenizer.from_pretrained(repository), repository.split("/")[-1]
        prompts = [tokenizer(text, return_tensors="pt").input_ids for text in _PROMPTS]
        generate(model, prompts[0], max_new_tokens=1, head=True)  # waits for the index
        for settings, rows, threads in plan:
            torch.set_num_threads(threads)
            lengths = {"min_new_tokens": args.tokens, "max_new_tokens": args.tokens}
            target = _CHAT_TARGETS.get(name, 0.98) if (settings, rows) == ("chat", 1) else 0.98
            batches = [prompt.repeat(rows, 1) for prompt in prompts]
            speeds = _race(model, batches, _SETTINGS[settings] | lengths, args.rounds, target)
            case = {"model": name, "settings": settings, "rows": rows, "threads": threads}
            cases.append(case | speeds)
    software = f"torch {torch.__version__}, transformers {transformers.__version__}"
    results.save("tokens-transformers", cases, program="transformers", software=software)


if __name__ == "__main__":
    main()
