"""Requests for llama-server: random ones, and the ones that must skip the LM head."""

import random

PROMPTS = (
    "Once upon a time, in a village by the sea,",
    "The cat sat on the mat. The cat sat on the mat. The cat",
    "def fibonacci(n):",
    "In 1969, the",
)
WORDS = 'root ::= (" " ("red" | "green" | "blue" | "sat"))+'
LETTERS = "root ::= [ a-w]+"
SAMPLERS = ("penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc")

SERVED = {
    "the defaults": {},
    "greedy": {"temperature": 0},
    "penalties": {"repeat_penalty": 1.3, "frequency_penalty": 0.3, "presence_penalty": 0.2},
    "DRY": {"dry_multiplier": 2, "dry_allowed_length": 1, "temperature": 0.3},
    "a bias that raises": {"logit_bias": [[token, 9] for token in range(900, 1000)]},
    "a grammar": {"grammar": LETTERS, "ignore_eos": False},
    "a narrow grammar": {"grammar": WORDS, "ignore_eos": False},
    "min-p alone": {"top_k": 0, "top_p": 1, "min_p": 0.1},
    "a temperature first": {"samplers": ["temperature", "top_k"], "temperature": 1.5},
    "probabilities after sampling": {"n_probs": 5, "post_sampling_probs": True},
    "two biases of each token": {"logit_bias": [[token, 4.1] for token in range(900, 1000)] * 2},
}

_OPTIONS = (  # with the chance of each
    (0.5, "top_k", (0, 0, 1, 2, 10, 100, 300, 5000)),
    (0.5, "top_p", (1, 1, 0.3, 0.6, 0.9, 0.99)),
    (0.5, "min_p", (0, 0, 0.002, 0.02, 0.3)),
    (0.7, "temperature", (0, 0.3, 1, 1.4, 3)),
    (0.3, "repeat_penalty", (0.7, 1.1, 1.1, 2)),
    (0.2, "frequency_penalty", (-1, 0.3, 2)),
    (0.2, "presence_penalty", (-6, 0.5, 1.5)),
    (0.2, "repeat_last_n", (0, 1, 4, 500)),
    (0.2, "dry_multiplier", (-3, 0.8, 3)),
    (0.5, "dry_allowed_length", (1,)),
    (0.1, "typical_p", (0.5, 0.9)),
    (0.1, "top_n_sigma", (1, 3)),
    (0.15, "xtc_probability", (0.5, 1)),
    (0.1, "dynatemp_range", (0.5,)),
    (0.1, "min_keep", (1, 5)),
    (0.05, "mirostat", (1, 2)),
    (0.15, "grammar", (WORDS, LETTERS)),
    (0.1, "n_probs", (3,)),
    (0.5, "post_sampling_probs", (True,)),
)


def usual(tokens=24, **fields):
    return {"prompt": PROMPTS[1], "seed": 1, "n_predict": tokens, "ignore_eos": True, **fields}


def at_random(seed, tokens, prompts=1):
    """Any settings, with edits that raise and lower, and the samplers in any order."""
    draw = random.Random(seed)
    fields = {"prompt": draw.sample(PROMPTS, prompts), "seed": seed, "n_predict": tokens}
    fields |= {name: draw.choice(among) for odds, name, among in _OPTIONS if draw.random() < odds}
    if draw.random() < 0.4:  # some ids come twice
        biases = (False, -4, 3, 8, 15)
        fields["logit_bias"] = [[draw.randrange(300, 600), draw.choice(biases)] for _ in range(30)]
    if draw.random() < 0.5:
        names = [*SAMPLERS, "temperature"]
        fields["samplers"] = draw.sample(names, draw.choice((2, 4, len(names), len(names))))
    return fields
