"""Tokens a second at the client, from stock's server and ours, which take turns."""

import argparse
import statistics
import time

from servers import serve

PROMPT = "Once upon a time, in a village by the sea,"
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
            print(
                f"{slots} slots, {threads} threads, {name:10}"
                f" stock {statistics.median(theirs):6.1f}"
                f"  logitkit {statistics.median(mine):6.1f}  {ratio:.2f} times"
                f" (quartiles {low:.2f} and {high:.2f})",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    for slots in arguments.slots:
        for threads in arguments.threads:
            measure(slots, threads, arguments.rounds)
