"""Run a real model in llama.cpp with and without the head: the same text, and both speeds.

The first run builds llama.cpp for this CPU, which takes ten minutes of one core, and converts
SmolLM2-135M-Instruct from Hugging Face.
"""

import argparse
import itertools
from pathlib import Path

from . import llama, results, shell
from .llama_generator import CHAT, MODELS, PROMPT, agree, build, run

# Stock draws with other random numbers, so only greedy text can equal its own.
_SETTINGS = (
    ("greedy", "--temperature=0", "stock head"),
    ("chat", CHAT, "direct head"),
    ("top-p", "--top_p=0.9", "direct head"),  # needs every logit
)
_TARGETS = {("q4_0", "chat"): "≥ 1.15"}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev llama-demo", description=__doc__)
    parser.add_argument("prompt", nargs="?", default=PROMPT)
    parser.add_argument(
        "--model",
        action="append",
        choices=MODELS,
        help="a type of SmolLM2, or GPT-2; may be repeated (q4_0)",
    )
    parser.add_argument("--threads", action="append", type=int, help="may be repeated (1)")
    parser.add_argument("--tokens", type=int, default=128, help="(128)")
    parser.add_argument("--llama", type=Path, metavar="PREFIX", help="a llama.cpp of your own")
    arguments = parser.parse_args(argv)

    prefix = llama.prefix(arguments.llama) if arguments.llama else llama.native()
    program = build(prefix)
    shell.say("The samplers take turns, token by token. The first run also builds an index.")
    cases = []
    for kind, threads, (name, flags, alike) in itertools.product(
        arguments.model or ["q4_0"], arguments.threads or [1], _SETTINGS
    ):
        options = f"{flags} --threads={threads} --tokens={arguments.tokens} --ignore-eos"
        runs = run(program, kind, "stock direct head", options, arguments.prompt)
        if not agree(runs, alike):
            raise shell.DevError("\n".join(["the texts differ", *(r.text for r in runs.values())]))
        stock, direct, head = runs["stock"], runs["direct"], runs["head"]
        print(f"\n== {MODELS[kind]}, {name} ({flags}): {alike.replace(' ', ' and ')} both wrote\n")
        print(f"{arguments.prompt}{head.text}", flush=True)
        cases.append(
            {
                "model": MODELS[kind],
                "settings": name,
                "threads": threads,
                "stock": stock.tokens_a_second,
                "logitkit": head.tokens_a_second,
                "times": head.tokens_a_second / stock.tokens_a_second,
                "times target": _TARGETS.get((kind, name), ""),
                "times, direct": direct.tokens_a_second / stock.tokens_a_second,
                "% of logits": head.computed,
                "stock µs": stock.sampling_us,
                "direct µs": direct.sampling_us,
            }
        )
    print("\nTokens a second, with the head and by the direct call; then µs of sampling a token:")
    software = "another llama.cpp" if arguments.llama else f"llama.cpp {llama.version(prefix)}"
    results.save("tokens-llama-cpp", cases, program="llama.cpp", software=software)
    return 0
