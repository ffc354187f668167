"""Tokens a second from one Llama, which takes turns with and without logitkit."""

import os
import statistics
import time

import llama_cpp

from logitkit.llama_cpp import disable, enable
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


def speed(llm, switch, **options):
    switch(llm)
    start = time.perf_counter()
    tokens = llm(PROMPT, max_tokens=32, **options)["usage"]["completion_tokens"]
    return tokens / (time.perf_counter() - start)


if __name__ == "__main__":
    llm = llama_cpp.Llama(os.environ["MODEL"], n_threads=1, n_threads_batch=1, verbose=False)
    speed(llm, disable)
    cases = []
    for name, options in SETTINGS.items():
        rounds = [
            [speed(llm, way, seed=seed, **options) for way in (disable, enable)]
            for seed in range(21)
        ]
        stock, own = map(statistics.median, zip(*rounds, strict=True))
        ratio = statistics.median(ours / theirs for theirs, ours in rounds)
        cases.append({"settings": name, "stock": stock, "logitkit": own, "times": ratio})
    shared = {"program": "llama-cpp-python", "model": MODELS["q4_0"]}
    software = f"llama-cpp-python {llama_cpp.__version__}"
    results.save("tokens-llama-cpp-python", cases, **shared, software=software)
