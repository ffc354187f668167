"""Tokens a second at the client, from stock's server and ours, which take turns."""

import argparse
import statistics
import time

from tests.llama_server.servers import serve
from tools.dev import results
from tools.dev.llama_generator import MODELS, PROMPT

SETTINGS = {
    "chat": {},  # the server's defaults
    "penalties": {"repeat_penalty": 1.1, "frequency_penalty": 0.3, "presence_penalty": 0.2},
    "top-p": {"top_k": 0, "min_p": 0, "top_p": 0.9, "temperature": 1},
    "n_probs": {"n_probs": 5},
}


def speed(server, slots, tokens, **fields):
    start = time.perf_counter()
    server.complete(
        [PROMPT] * slots, max_tokens=tokens, ignore_eos=True, cache_prompt=True, **fields
    )
    return slots * tokens / (time.perf_counter() - start)


def measure(slots, threads, rounds):
    flags, tokens = f"--parallel {slots}", 64 if slots == 1 else 16
    with (
        serve("stock", flags, threads=threads) as stock,
        serve("ours", flags, threads=threads) as ours,
    ):
        for name, fields in SETTINGS.items():
            speeds = {stock: [], ours: []}
            for seed in range(rounds + 1):
                for server in (stock, ours) if seed % 2 else (ours, stock):
                    speeds[server].append(speed(server, slots, tokens, seed=seed, **fields))
            theirs, mine = speeds[stock][1:], speeds[ours][1:]  # the first round warms up
            low, ratio, high = statistics.quantiles(
                b / a for a, b in zip(theirs, mine, strict=True)
            )
            yield {
                "settings": name,
                "slots": slots,
                "threads": threads,
                "stock": statistics.median(theirs),
                "logitkit": statistics.median(mine),
                "times": ratio,
                "times target": "≥ 1.15" if (name, slots) == ("chat", 1) else "≥ 1",
                "quartiles": f"{low:.2f} to {high:.2f}",
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    cases = [
        case
        for slots in arguments.slots
        for threads in arguments.threads
        for case in measure(slots, threads, arguments.rounds)
    ]
    results.save("tokens-llama-server", cases, program="llama-server", model=MODELS["q4_0"])
