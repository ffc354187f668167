"""What each rank does under torchrun, for test_distributed.py. All make the same random choices."""

import os
import sys

import numpy as np
import pytest
import torch
import torch.distributed as dist

import logitkit
from logitkit import distributed

SETTINGS = {
    "temperature": [0, 0.7, 1.5],
    "top_k": [1, 40, 300],
    "top_p": [0.5, 0.9, 0.99],
    "min_p": [0.01],
    "typical_p": [0.9],
    "repetition_penalty": [1.3],
    "no_repeat_ngram_size": [2],
    "mirostat": [2],
    "bias": [{0: 5.0}],
}


def random_cases(rank, ranks, group=None, cases=100):
    rng = np.random.default_rng(ranks)
    for case in range(cases):
        vocab = int(rng.integers(40, 30000))
        chosen = {
            name: values[rng.integers(len(values))]
            for name, values in SETTINGS.items()
            if rng.random() < (0.6 if name == "top_p" else 0.2)
        }
        split = logitkit.Sampler(vocab, seed=case, **chosen)
        split.prompt(rng.integers(vocab, size=20))
        alone = split.copy()
        count = vocab + int(rng.integers(100))
        cuts = [0, *sorted(rng.choice([0, count, *rng.integers(count, size=6)], ranks - 1)), count]
        dtype = (torch.float32, torch.float16, torch.bfloat16)[case % 3]
        bitmask = rng.random(vocab) < 0.5 if case % 4 == 0 else None
        for accept in (True, False, True):
            row = torch.from_numpy(rng.normal(0, rng.uniform(0.3, 4), count)).to(dtype)
            mine = row[cuts[rank] : cuts[rank + 1]]
            token = distributed.sample(split, mine, cuts[rank], group, accept, bitmask=bitmask)
            assert token == alone.sample(row, bitmask, accept=accept), (case, chosen)
        assert split.save() == alone.save()


def subgroup(rank, ranks):
    group = dist.new_group([1, 2])
    if rank > 0:
        random_cases(rank - 1, 2, group, cases=10)
    else:
        with pytest.raises(logitkit.ArgumentError, match="not in the group"):
            distributed.sample(logitkit.Sampler(1), [0.0], 0, group)


def faults(rank, ranks):
    def expect(error, match, logits=(0.0, 1.0), start=2 * rank, seed=1, **settings):
        sampler = logitkit.Sampler(2 * ranks, seed=seed, **settings)
        before = sampler.save()
        with pytest.raises(error, match=match):
            distributed.sample(sampler, logits, start, accept=True)
        assert sampler.save() == before

    def stage(survivors):
        if odd:
            raise KeyError("in a stage")

    odd = rank == 1
    expect(logitkit.NanError, "NaN", logits=[0.0, np.nan if odd else 0.0])
    expect(logitkit.EmptyError, "banned", logits=[-np.inf, -np.inf])
    expect(logitkit.ArgumentError, "ranks differ", seed=None)
    expect(logitkit.ArgumentError, "ranks differ", top_k=1 + odd)
    expect(logitkit.ArgumentError, "ranks differ", start=0)
    expect(logitkit.ArgumentError, "start" if odd else "another rank", start=-1 if odd else 0)
    expect(
        *((TypeError, "floats") if odd else (logitkit.ArgumentError, "another rank")),
        logits="text" if odd else [0.0, 1.0],
    )
    expect(
        *((KeyError, "in a stage") if odd else (logitkit.Error, "failed")),
        stages=[logitkit.Stage("own", stage)],
    )
    random_cases(rank, ranks, cases=1)


def dead_peer(rank, ranks):
    sampler = logitkit.Sampler(ranks, seed=1)
    distributed.sample(sampler, [0.0], rank)
    dist.barrier()
    if rank == 1:
        os._exit(0)
    before = sampler.save()
    with pytest.raises(RuntimeError):
        distributed.sample(sampler, [0.0], rank, accept=True)
    assert sampler.save() == before


if __name__ == "__main__":
    dist.init_process_group("gloo")
    for name in sys.argv[1:]:
        globals()[name](dist.get_rank(), dist.get_world_size())
        sys.stdout.write(f"passed {name}\n")
    dist.destroy_process_group()
