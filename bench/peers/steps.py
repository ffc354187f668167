"""Whole steps, as transformers' `generate` makes them."""

from typing import Any

import torch
import transformers

from .host import Call, Calls, Case

# In the order of the llama.cpp preset, so that all keep the same tokens. Top-k comes early,
# which also suits transformers. Each has its setting, that setting's type and its neutral value.
_PROCESSORS: tuple[tuple[Any, str, type, float], ...] = (
    (transformers.NoRepeatNGramLogitsProcessor, "no_repeat_ngram_size", int, 0),
    (transformers.TopKLogitsWarper, "top_k", int, 0),
    (transformers.TypicalLogitsWarper, "typical_p", float, 1),
    (transformers.TopPLogitsWarper, "top_p", float, 1),
    (transformers.MinPLogitsWarper, "min_p", float, 0),
    (transformers.TemperatureLogitsWarper, "temperature", float, 1),
    (transformers.EpsilonLogitsWarper, "epsilon_cutoff", float, 0),
    (transformers.EtaLogitsWarper, "eta_cutoff", float, 0),
)


def _greedy(case: Case) -> Call:
    scores = torch.from_numpy(case.row)[None]
    return Call(lambda: int(torch.argmax(scores, dim=-1)), case.could_draw)


def _sample(case: Case) -> Call:
    scores = torch.from_numpy(case.row)[None]
    text = torch.tensor([case.tokens(case.history + case.turns)])
    history = text
    # Called one by one, since LogitsProcessorList inspects each signature at every step.
    processors = [
        make(kind(case.setting(name)))
        for make, name, kind, neutral in _PROCESSORS
        if case.setting(name) != neutral
    ]

    def prepare(turn: int) -> None:
        nonlocal history
        history = text[:, : case.history + turn]

    def run() -> int:
        edited = scores
        for processor in processors:
            edited = processor(history, edited)
        return int(torch.multinomial(torch.softmax(edited, dim=-1), 1))

    return Call(run, case.could_draw, prepare)


_SAMPLED = ("chat", "draw", "top_k", "top_p", "min_p", "typical", "epsilon", "eta", "ngram")
CALLS: dict[str, Calls] = {"transformers": {"greedy": _greedy, **dict.fromkeys(_SAMPLED, _sample)}}
