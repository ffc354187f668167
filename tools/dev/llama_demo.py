"""Run a real model in llama.cpp with and without the head: the same text, and both speeds.

The first run builds llama.cpp for this CPU, which takes ten minutes of one core, and converts
SmolLM2-135M-Instruct from huggingface.co.
"""

import argparse
from pathlib import Path

from . import llama, shell
from .llama_generator import CHAT, MODELS, PROMPT, agree, build, run, speeds

# Stock draws with other random numbers, so only greedy text can equal its own.
_SETTINGS = (
    ("Greedy", "--temperature=0", "stock head", "stock head"),
    ("Chat", CHAT, "stock direct head", "direct head"),
    ("Top-p alone, which needs every logit", "--top_p=0.9", "stock direct head", "direct head"),
)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev llama-demo", description=__doc__)
    parser.add_argument("prompt", nargs="?", default=PROMPT)
    parser.add_argument(
        "--model", choices=MODELS, default="q4_0", help="a type of SmolLM2, or GPT-2 (q4_0)"
    )
    parser.add_argument("--threads", type=int, default=1, help="(1)")
    parser.add_argument("--tokens", type=int, default=128, help="(128)")
    parser.add_argument("--llama", type=Path, metavar="PREFIX", help="a llama.cpp of your own")
    arguments = parser.parse_args(argv)

    program = build(llama.prefix(arguments.llama) if arguments.llama else llama.native())
    shared = f"--threads={arguments.threads} --tokens={arguments.tokens} --ignore-eos"
    shell.say("The samplers take turns, token by token. The first run also builds an index.")
    for name, flags, ways, alike in _SETTINGS:
        runs = run(program, arguments.model, ways, f"{flags} {shared}", arguments.prompt)
        if not agree(runs, alike):
            raise shell.DevError("\n".join(["the texts differ", *(r.text for r in runs.values())]))
        print(f"\n== {name} ({flags}): {alike.replace(' ', ' and ')} both wrote\n")
        print(f"{arguments.prompt}{runs['head'].text}\n{speeds(runs)}", flush=True)
    return 0
