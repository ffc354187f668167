"""Tokens a second of transformers' generate: stock, with our sampler, and with our head too.

Each time is of a whole call, prompt included. The three take turns, and each round has another
prompt. Speeds are medians, and so are the rounds' ratios, in which the machine's drift cancels.
The index is built beforehand, from the model's own text and not from these prompts.
"""

import argparse
import functools
import itertools
import operator
import statistics
import time
from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

from logitkit.transformers import generate
from tools.dev import results

SOFTWARE = f"torch {torch.__version__}, transformers {transformers.__version__}"
_MODELS = ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
_TARGETS = {("distilgpt2", "chat", 1): "≥ 2.1", ("SmolLM2-135M-Instruct", "chat", 1): "≥ 1.2"}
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
    "top-p": {"do_sample": True, "top_k": 0, "top_p": 0.9},  # needs whole rows
}


def _speeds(
    model: Any, prompts: list[Any], settings: dict[str, Any], tokens: int
) -> list[list[float]]:
    lengths = {"min_new_tokens": tokens, "max_new_tokens": tokens}
    ways = [type(model).generate, functools.partial(generate, head=False), generate]
    speeds: list[list[float]] = [[] for _ in ways]
    for prompt in prompts:
        outputs = []
        for way, measured in zip(ways, speeds, strict=True):
            torch.manual_seed(0)
            start = time.perf_counter()
            outputs.append(
                way(model, prompt, attention_mask=torch.ones_like(prompt), **lengths, **settings)
            )
            measured.append(len(prompt) * tokens / (time.perf_counter() - start))
        if not torch.equal(outputs[1], outputs[2]):
            raise SystemExit("the head changed the text")
    return speeds


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-python head", description=__doc__)
    parser.add_argument("models", nargs="*", default=_MODELS)
    parser.add_argument("--settings", nargs="+", choices=_SETTINGS, default=_SETTINGS)
    parser.add_argument("--rows", nargs="+", type=int, default=[1], help="sizes of a batch")
    parser.add_argument("--tokens", type=int, default=32, help="of each row")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    cases = []
    for name in arguments.models:
        model = AutoModelForCausalLM.from_pretrained(name, dtype="auto")
        tokenizer = AutoTokenizer.from_pretrained(name)
        prompts = [tokenizer(text, return_tensors="pt").input_ids for text in _PROMPTS]
        start = time.perf_counter()
        generate(model, prompts[0], max_new_tokens=1, head=True)
        first_call, short_name = time.perf_counter() - start, name.split("/")[-1]
        for rows in arguments.rows:
            batches = [prompt.repeat(rows, 1) for prompt in prompts]
            batches = list(itertools.islice(itertools.cycle(batches), arguments.rounds))
            for settings in arguments.settings:
                speeds = _speeds(model, batches, _SETTINGS[settings], arguments.tokens)
                stock, sampler, head = map(statistics.median, speeds)
                over_stock, over_sampler = (
                    statistics.median(map(operator.truediv, speeds[2], each)) for each in speeds[:2]
                )
                cases.append(
                    {
                        "model": short_name,
                        "settings": settings,
                        "threads": arguments.threads,
                        "rows": rows,
                        "stock": stock,
                        "sampler alone": sampler,
                        "logitkit": head,
                        "times": over_stock,
                        "times target": _TARGETS.get((short_name, settings, rows), ""),
                        "times the sampler": over_sampler,
                        "first call s": first_call,
                    }
                )
    results.save("tokens-transformers", cases, program="transformers", software=SOFTWARE)


if __name__ == "__main__":
    main()
