"""The time that our sampler saves for each token inside transformers' generate, on one thread.

The figure is the median time from the end of one forward pass to the start of the next: all of
the choosing and stopping, and none of the model. Each token's whole time stands beside it. A call's
first token also pays for the set-up, and has a line of its own.

usage: python bench/python_generate.py, with the package, torch and transformers installed
"""

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

from logitkit.transformers import generate

_MODEL = "openai-community/gpt2"
_PROMPT = "The keeper of the lighthouse climbed the stairs every night, and every night he"
_TOKENS, _ROUNDS = 16, 7
_SETTINGS: dict[str, dict[str, Any]] = {
    "greedy": {},
    "greedy, penalty, 3-gram blocking": {"repetition_penalty": 1.2, "no_repeat_ngram_size": 3},
    "top_k 40, top_p 0.95, T 0.8": {
        "do_sample": True,
        "top_k": 40,
        "top_p": 0.95,
        "temperature": 0.8,
    },
    "top_p 0.9 alone": {"do_sample": True, "top_k": 0, "top_p": 0.9},
}


def _times(
    model: Any, run: Callable[..., Any], arguments: dict[str, Any]
) -> list[tuple[float, float]]:
    """For each token but the last: the seconds outside the model, and in all."""
    starts: list[float] = []
    ends: list[float] = []
    with (
        model.register_forward_pre_hook(lambda *_: starts.append(time.perf_counter())),
        model.register_forward_hook(lambda *_: ends.append(time.perf_counter())),
    ):
        called = time.perf_counter()
        run(model, **arguments, max_new_tokens=_TOKENS)
    steps = zip(ends, itertools.pairwise([called, *starts[1:]]), starts, strict=False)
    return [
        (after - before - (end - start), after - before) for end, (before, after), start in steps
    ]


def _show(name: str, stock: list[tuple[float, float]], ours: list[tuple[float, float]]) -> None:
    theirs, whole = (1e6 * statistics.median(column) for column in zip(*stock, strict=True))
    own = 1e6 * statistics.median(outside for outside, _ in ours)
    print(f"{name:36}{theirs:8.0f}{own:8.0f}{theirs - own:8.0f}{whole:24.0f}")


def main() -> None:
    logging.disable_progress_bar()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    logging.set_verbosity_error()
    model = AutoModelForCausalLM.from_pretrained(_MODEL)
    inputs = dict(AutoTokenizer.from_pretrained(_MODEL)(_PROMPT, return_tensors="pt"))
    print(f"{'µs a token':36}{'stock':>8}{'ours':>8}{'saved':>8}{'stock, with the model':>24}")
    firsts = []
    for name, settings in _SETTINGS.items():
        stock, ours = [], []
        for _ in range(_ROUNDS):
            stock.append(_times(model, type(model).generate, inputs | settings))
            ours.append(_times(model, generate, inputs | settings))
        _show(name, *([step for call in way for step in call[1:]] for way in (stock, ours)))
        firsts.append([[call[0] for call in way] for way in (stock, ours)])
    _show("greedy's first token, with set-up", *firsts[0])


if __name__ == "__main__":
    main()
