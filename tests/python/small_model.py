"""An LM head and hidden states, for the tests of Head."""

import numpy as np
from reference import noise

import logitkit as lk

V, D = 6001, 75
CHAT = {"preset": "llama.cpp", "top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}

# As in a real model, a few directions hold most of a state.
WEIGHTS, BIAS = noise(V, D) / 8, noise(V, seed=1) / 4
STATES = noise(340, D, seed=2) * np.where(np.arange(D) < 8, 1, 0.1).astype(np.float32)
SAMPLES, UNSEEN = STATES[:300], STATES[300:]


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except (lk.NanError, lk.EmptyError) as error:
        return type(error)


def assert_same_tokens(head, states, bitmask=None, **settings):
    ours = lk.Sampler(head.vocab, seed=1, **(settings or CHAT))
    dense = ours.copy()
    for hidden in states:
        token = outcome(ours.sample, head.row(hidden), bitmask)
        assert token == outcome(dense.sample, head.logits(hidden), bitmask)
        if isinstance(token, int):
            ours.accept(token)
            dense.accept(token)
