"""The time that our sampler saves for each token inside transformers' generate, on one thread.

The figure is the median time from the end of one forward pass to the start of the next: all of
the choosing and stopping, and none of the model. Each token's whole time stands beside it. A call's
first token also pays for the set-up, and has a line of its own.
"""

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

from bench.python_head import SOFTWARE
from logitkit.transformers import generate
from tools.dev import results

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
_Times = list[tuple[float, float]]


def _times(model: Any, run: Callable[..., Any], arguments: dict[str, Any]) -> _Times:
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


def _case(name: str, stock: _Times, ours: _Times) -> dict[str, object]:
    theirs, whole = (1e6 * statistics.median(column) for column in zip(*stock, strict=True))
    own = 1e6 * statistics.median(outside for outside, _ in ours)
    return {"settings": name, "stock µs": theirs, "logitkit µs": own, "a whole stock token": whole}


def main() -> None:
    logging.disable_progress_bar()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    logging.set_verbosity_error()
    model = AutoModelForCausalLM.from_pretrained(_MODEL)
    inputs = dict(AutoTokenizer.from_pretrained(_MODEL)(_PROMPT, return_tensors="pt"))
    cases, firsts = [], []
    for name, settings in _SETTINGS.items():
        stock, ours = [], []
        for _ in range(_ROUNDS):
            stock.append(_times(model, type(model).generate, inputs | settings))
            ours.append(_times(model, generate, inputs | settings | {"head": False}))
        later = ([step for call in way for step in call[1:]] for way in (stock, ours))
        cases.append(_case(name, *later))
        firsts.append([[call[0] for call in way] for way in (stock, ours)])
    cases.append(_case("greedy's first token, with set-up", *firsts[0]))
    results.save("python-generate", cases, software=SOFTWARE)


if __name__ == "__main__":
    main()
