"""A seed gives the tokens that it gave in release 0.2.0. Run as a script, this prints them."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from tiny import VOCAB, llama

from logitkit.transformers import generate

CASES = {
    "torch's seed": {},
    "our seed": {"seed": 7, "num_return_sequences": 2},
    "cuts": {"temperature": 1.3, "top_k": 0, "top_p": 0.9, "min_p": 0.01, "eta_cutoff": 0.003},
    "bans": {"repetition_penalty": 0.6, "no_repeat_ngram_size": 2, "min_new_tokens": 9},
    "lists": {"bias": {7: 5}, "sequence_bias": [[[7], 2.0], [[7, 8], 9.0]], "stop_tokens": [8]},
    "presets": {"preset": ["llama.cpp", "story"], "top_p": 0.8, "repetition_penalty": 0.7},
    "our stages": {"mirostat": 2, "dry_multiplier": 0.8, "xtc_probability": 0.5},
    "a constraint": {
        "prefix_allowed_tokens_fn": lambda *_: [*range(20)],
        "repetition_penalty": 2.0,
    },
}


def tokens(settings):
    """From logits that no version of transformers or of torch can change."""
    model, noise = llama(), np.random.RandomState(0)
    model.lm_head.register_forward_hook(
        lambda _, __, logits: torch.tensor(noise.normal(0, 2, (len(logits), 1, VOCAB))).float()
    )
    input_ids = torch.tensor([[0, 5, 9], [7, 7, 30]])
    torch.manual_seed(1)
    asked = {"attention_mask": (input_ids > 0).long(), "pad_token_id": 0, "max_new_tokens": 12}
    return generate(model, input_ids, **asked, do_sample=True, **settings).tolist()


@pytest.mark.parametrize("name", CASES)
def test_a_seed_gives_the_recorded_tokens(name):
    recorded = json.loads(Path(__file__).with_name("seeds.json").read_text())
    assert tokens(CASES[name]) == recorded[name]


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {tokens(settings)}" for name, settings in CASES.items())
    print("{\n" + ",\n".join(lines) + "\n}")
