"""Splits a real model's lm_head over the ranks, and generates the text that one process would.

torchrun --nnodes 1 --nproc-per-node 2 --master-addr 127.0.0.1 examples/distributed.py
"""

import argparse
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer

import logitkit
from logitkit import distributed

Draw = Callable[[logitkit.Sampler, Any], int]


@torch.inference_mode()
def generate(model: Any, prompt: list[int], length: int, draw: Draw) -> list[int]:
    """`draw` turns the last hidden state into a token, and accepts it."""
    sampler = logitkit.Sampler(model.config.vocab_size, seed=7, top_p=0.9, repetition_penalty=1.2)
    sampler.prompt(prompt)
    tokens, cache = prompt, None
    for _ in range(length):
        output = model.base_model(torch.tensor([tokens]), past_key_values=cache, use_cache=True)
        tokens, cache = [draw(sampler, output.last_hidden_state[0, -1])], output.past_key_values
    return [int(token) for token in sampler.history]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2", help="its head has no bias")
    parser.add_argument("--prompt", default="The two machines agreed that")
    parser.add_argument("--length", type=int, default=30)
    arguments = parser.parse_args()

    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(arguments.model)
    prompt = tokenizer.encode(arguments.prompt)

    # An engine would split the other layers too. Here each rank runs them all.
    weights = model.get_output_embeddings().weight
    slices = weights.split(-(-len(weights) // ranks))
    start = rank * len(slices[0])

    def from_slice(sampler: logitkit.Sampler, hidden: Any) -> int:
        return distributed.sample(sampler, slices[rank] @ hidden, start, accept=True)

    def from_row(sampler: logitkit.Sampler, hidden: Any) -> int:
        # A product of another shape may round otherwise, so the row is made of the same products.
        return sampler.sample(torch.cat([each @ hidden for each in slices]), accept=True)

    split = generate(model, prompt, arguments.length, from_slice)
    dist.destroy_process_group()
    if rank > 0:
        return 0
    alone = generate(model, prompt, arguments.length, from_row)
    print(f"{ranks} ranks: {tokenizer.decode(split)!r}\n1 process: {tokenizer.decode(alone)!r}")
    return int(split != alone)


if __name__ == "__main__":
    raise SystemExit(main())
