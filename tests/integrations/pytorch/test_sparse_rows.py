"""A real model's best 256 tokens, as a GPU would send them."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import logitkit as lk

CHAT = {"preset": "llama.cpp", "top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}
PENALTIES = {"repetition_penalty": 1.1, "frequency_penalty": 0.2, "presence_penalty": 0.2}
PROMPTS = ("The river", "def main():", "In 1912,", "Dear Anna,", "Q: Why", "Il est", "1. Mix", "We")


@pytest.mark.parametrize("penalties", [{}, PENALTIES], ids=["chat", "chat with penalties"])
def test_the_best_256_settle_nearly_every_chat_step(penalties):
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    ids = torch.tensor([tokenizer(prompt).input_ids[:1] for prompt in PROMPTS])
    samplers = [lk.Sampler(50257, seed=seed, **CHAT, **penalties) for seed in range(len(ids))]
    cache, steps, settled = None, 0, 0
    while steps < 1000:
        with torch.inference_mode():
            output = model(ids, past_key_values=cache)
        cache = output.past_key_values
        for place, (sampler, row) in enumerate(zip(samplers, output.logits[:, -1], strict=True)):
            best, twin = row.topk(256), sampler.copy()
            ids[place] = token = sampler.sample(row, accept=True)
            steps += 1
            try:
                assert twin.sample(lk.SparseRow(best.indices, best.values, top=True)) == token
            except lk.IncompleteError:
                continue
            settled += 1
    print(f"{settled} of {steps} settled")
    assert settled >= 0.99 * steps
