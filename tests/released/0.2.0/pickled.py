"""Opens samplers that 0.2.0 pickled, and goes on with them. `--write` made the file."""

import pickle
import sys
from pathlib import Path

import numpy as np

import logitkit

FILE = Path("samplers.pickle")
ROW = np.array([0, 1, 2, 0.5, -1, 1.5, 0], np.float32)


class Tagged(logitkit.Sampler):
    pass


def lower_the_first(survivors):
    survivors.logits[0] -= 1


def run(sampler):
    return [sampler.sample(ROW, accept=True) for _ in range(30)]


def write():
    lists = {"bias": {1: 0.1}, "sequence_bias": [([2, 3], 0.3)], "banned_sequences": [[2, 2]]}
    reasoning = {"reasoning_start": [0], "reasoning_end": [4, 6], "reasoning_budget": 5}
    embeddings = np.arange(14, dtype=np.float32).reshape(7, 2) - 6
    samplers = [
        logitkit.Sampler(7, seed=9, stream=2, mirostat=2, mirostat_tau=2, **lists, **reasoning),
        logitkit.Sampler(7, seed=3, top_p=0.9, watermark=logitkit.Watermark(12345)),
        Tagged(
            7,
            seed=4,
            dense_bias=-ROW / 2,
            diversity=logitkit.Diversity(embeddings, strength=1, candidates=6),
            stages=[logitkit.Stage("lower", lower_the_first, after="temperature")],
        ),
    ]
    samplers[2].tag = "kept"
    for sampler in samplers:
        sampler.prompt([-100, 0])
        run(sampler)
    FILE.write_bytes(pickle.dumps(samplers))


if "--write" in sys.argv:
    write()
for sampler in pickle.loads(FILE.read_bytes()):
    print(type(sampler).__name__, vars(sampler).get("tag"), sampler.seed, sampler.stream)
    print(sampler.bias and dict(sampler.bias), sampler.sequence_bias, sampler.history.tolist())
    print(run(sampler))
