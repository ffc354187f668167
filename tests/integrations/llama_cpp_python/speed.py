"""Tokens per second from two Llamas, with and without logitkit, which take turns."""

import os
import statistics
import time

import llama_cpp

from logitkit.llama_cpp import enable
from tools.dev import results
from tools.dev.llama_generator import MODELS, PROMPT

SETTINGS = {
    "chat": {},  # Llama's defaults
    "penalties": {"repeat_penalty": 1.1, "frequency_penalty": 0.3, "presence_penalty": 0.2},
    "top-p": {"top_k": 0, "min_p": 0, "top_p": 0.9, "temperature": 1},
    "greedy, grammar": {
        "temperature": 0,
        "grammar": llama_cpp.LlamaGrammar.from_string('root ::= [a-zA-Z ,.]+ "!"'),
    },
}


def speed(llm, **options):
    start = time.perf_counter()
    tokens = llm(PROMPT, max_tokens=48, **options)["usage"]["completion_tokens"]
    return tokens / (time.perf_counter() - start)


if __name__ == "__main__":
    one_thread = {"n_threads": 1, "n_threads_batch": 1, "verbose": False}
    both = [llama_cpp.Llama(os.environ["MODEL"], **one_thread) for _ in range(2)]
    enable(both[1])
    for llm in both:
        speed(llm)
    cases = []
    for name, options in SETTINGS.items():
        rounds = [[speed(llm, seed=seed, **options) for llm in both] for seed in range(7)]
        stock, own = map(statistics.median, zip(*rounds, strict=True))
        ratio = statistics.median(ours / theirs for theirs, ours in rounds)
        cases.append({"settings": name, "stock": stock, "logitkit": own, "times": ratio})
        cases[-1]["times target"] = "≥ 1.15" if name == "chat" else "≥ 0.98"
    shared = {"program": "llama-cpp-python", "model": MODELS["q4_0"]}
    software = f"llama-cpp-python {llama_cpp.__version__}"
    results.save("tokens-llama-cpp-python", cases, **shared, software=software)
