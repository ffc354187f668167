"""Tokens per second at the client, from llama-server with and without the plug-in, in turns."""

import statistics
import time

from tests.integrations.llama_cpp.plugin.cases import PROMPTS
from tests.integrations.llama_cpp.plugin.servers import serve
from tools.dev import results
from tools.dev.llama_generator import MODELS, model
from tools.dev.llama_plugin import quantize

SETTINGS = {
    "chat": {},  # the server's defaults
    "penalties": {"repeat_penalty": 1.1, "frequency_penalty": 0.3, "presence_penalty": 0.2},
    "top-p": {"top_k": 0, "min_p": 0, "top_p": 0.9, "temperature": 1},
    "n_probs": {"n_probs": 5},
    "n-gram drafts": {"prompt": "One, two, three, four, five, six, seven. " * 6},
}
SMOL, REPACKED, DISTIL = MODELS["q4_0"], "SmolLM2-135M, repacked LM head", "distilgpt2 in Q4_0"
NGRAMS = "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 4"

# The model, the users, and the target of each of the settings.
RUNS = (
    (SMOL, 1, {"chat": 1.22, "penalties": None, "top-p": 1.15, "n_probs": 0.98}),
    (SMOL, 2, {"chat": 1.25}),
    (SMOL, 4, {"chat": 1.25}),
    (SMOL, 1, {"n-gram drafts": 1.15}),
    (REPACKED, 1, {"chat": 1.1}),
    (DISTIL, 1, {"chat": 1.65}),
    (DISTIL, 2, {"chat": 1.5}),
    (DISTIL, 4, {"chat": 1.5}),
)


def path_of(name):
    path = model("distilgpt2" if name == DISTIL else "q4_0")
    repacked = path.with_suffix(".repacked")
    if name == REPACKED and not repacked.exists():
        quantize(path, repacked, "q4_0")
    return repacked if name == REPACKED else path


def speed(server, slots, tokens, prompt=PROMPTS[0], **fields):
    prompts = [f"{'Well. ' * slot}{prompt}" for slot in range(slots)]  # so that the texts differ
    start = time.perf_counter()
    server.complete(prompt=prompts, n_predict=tokens, ignore_eos=True, cache_prompt=True, **fields)
    return slots * tokens / (time.perf_counter() - start)


def measure(program, env, run, threads, rounds=7):
    name, slots, targets = run
    flags = f"--threads {threads} {NGRAMS if 'n-gram drafts' in targets else ''}"
    tokens = 48 if slots == 1 else 24
    with (
        serve([program], path_of(name), flags) as stock,
        serve([program], path_of(name), flags, env) as ours,
    ):
        for settings, target in targets.items():
            speeds = {stock: [], ours: []}
            for seed in range(rounds + 1):
                for server in (stock, ours) if seed % 2 else (ours, stock):
                    fields = {"seed": seed, **SETTINGS[settings]}
                    speeds[server].append(speed(server, slots, tokens, **fields))
            theirs, mine = speeds[stock][1:], speeds[ours][1:]  # the first round warms up
            ratios = (b / a for a, b in zip(theirs, mine, strict=True))
            low, ratio, high = statistics.quantiles(ratios)
            yield {
                "model": name,
                "settings": settings,
                "slots": slots,
                "threads": threads,
                "stock": statistics.median(theirs),
                "logitkit": statistics.median(mine),
                "times": ratio,
                "times target": f"≥ {target}" if target else "",
                "quartiles": f"{low:.2f} to {high:.2f}",
            }


def main(program, env):
    cases = [case for run in RUNS for n in (1, 2) for case in measure(program, env, run, n)]
    results.save("tokens-llama-server", cases, program="llama-server")
