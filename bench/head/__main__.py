"""Time a step from the hidden state, beside ggml's and PyTorch's products and the same step.

docs/performance.md has the method. A token that differs from the product's fails the run; a missed
target does not.
"""

import argparse
import ctypes as ct
import functools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tools.dev import results

SETTINGS = {
    "chat": "top_k=40 top_p=0.95 min_p=0.05 temperature=0.8",
    "greedy": "temperature=0",
    "min_p": "min_p=0.05",
    "top_p": "top_p=0.9",  # needs the whole row
}
TYPES = ("Q8_0", "Q6_K", "f16", "float32")
TEXTS = ("prose", "code", "languages")
RISKS = (1e-9, 0.0)
CHAT_TARGETS = {
    1e-9: {"Q8_0": 2.5, "Q6_K": 2.5, "f16": 4, "float32": 6},
    0.0: {"Q8_0": 1.5, "f16": 2.5},
}
WHOLE_ROW_TARGET = 1 / 1.05
MOST_BITS = {1e-9: 3, 0.0: 5}
MOST_SECONDS = {"gpt2": "≤ 10"}
EVICTED_BYTES = 96 << 20


def load(path: str) -> ct.CDLL:
    library = ct.CDLL(path)
    pointer, size, text = ct.c_void_p, ct.c_size_t, ct.c_char_p
    signatures: tuple[tuple[Any, Any, list[Any]], ...] = (
        (library.evict, ct.c_uint, [pointer, size, ct.c_int]),
        (library.matrix_create, pointer, [text, pointer, pointer, size, size]),
        (library.matrix_destroy, None, [pointer]),
        (library.save_index, None, [pointer, pointer, size, ct.c_double, text]),
        (library.screened_open, pointer, [pointer, pointer, size, ct.c_int]),
        (library.screened_close, None, [pointer]),
        (library.tokens_scored, size, [pointer]),
        (library.sampler_create, pointer, [size, text]),
        (library.lk_sampler_destroy, None, [pointer]),
        (library.lk_backend, text, []),
        (library.step_on_row, ct.c_int32, [pointer, pointer]),
        (library.step_by_product, ct.c_int32, [pointer, pointer, pointer, ct.c_int]),
        (library.step_by_head, ct.c_int32, [pointer, pointer, pointer]),
    )
    for function, result, arguments in signatures:
        function.restype, function.argtypes = result, arguments
    return library


class Model:
    def __init__(self, folder: Path, states: int) -> None:
        self.name = folder.name
        self.weights = torch.from_numpy(np.load(folder / "weights.npy"))
        self.vocab, self.width = self.weights.shape
        biased = (folder / "bias.npy").exists()
        self.bias = torch.from_numpy(np.load(folder / "bias.npy")) if biased else None
        self.tuning = np.load(folder / "tuning.npy")
        texts = [np.load(folder / f"{text}.npy") for text in TEXTS]
        chosen = [text[np.linspace(0, len(text) - 1, states, dtype=int)] for text in texts]
        self.states = torch.from_numpy(np.concatenate(chosen))
        self.logits = torch.empty(self.vocab)

    def product(self, state: Any) -> Any:
        if self.bias is None:
            return torch.mv(self.weights, state, out=self.logits)
        return torch.addmv(self.bias, self.weights, state, out=self.logits)


@dataclass
class Contestant:
    step: Callable[[int, Any], int]  # of a sampler and a state
    query: int | None = None
    milliseconds: list[float] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    scored: list[int] = field(default_factory=list)


class Bench:
    def __init__(self, args: argparse.Namespace, indexes: Path) -> None:
        self.args, self.indexes, self.c = args, indexes, load(args.library)
        self.evicted = np.ones(EVICTED_BYTES, np.uint8)
        self.builds: list[dict[str, object]] = []
        self.steps: list[dict[str, object]] = []

    def index(self, model: Model, kind: str, matrix: int, risk: float) -> Any:
        """Mapped from its file, as an engine would have it."""
        path = self.indexes / f"{model.name}-{kind}-{risk:g}.index"
        if not path.exists():
            start = time.perf_counter()
            self.c.save_index(matrix, model.tuning.ctypes, len(model.tuning), risk, bytes(path))
            seconds = time.perf_counter() - start
            self.builds.append(
                {
                    "head": model.name,
                    "shape": f"{model.vocab:,} × {model.width}",
                    "type": kind,
                    "risk": f"{risk:g}",
                    "bits a weight": 8 * path.stat().st_size / model.weights.numel(),
                    "bits a weight target": f"≤ {MOST_BITS[risk]}",
                    "seconds": seconds,
                    "seconds target": MOST_SECONDS.get(model.name, ""),
                }
            )
        return np.memmap(path, np.uint8, "r")

    def race(self, model: Model, contestants: list[Contestant], step: str, threads: int) -> None:
        """All take turns on each state, from cold caches."""
        settings = SETTINGS[step].encode()
        samplers = [self.c.sampler_create(model.vocab, settings) for _ in contestants]
        for contestant, sampler in zip(contestants, samplers, strict=True):
            contestant.step(sampler, model.states[0])  # the first step allocates
        for state in model.states:
            for contestant, sampler in zip(contestants, samplers, strict=True):
                self.c.evict(self.evicted.ctypes, EVICTED_BYTES, threads)
                start = time.perf_counter()
                token = contestant.step(sampler, state)
                contestant.milliseconds.append(1e3 * (time.perf_counter() - start))
                contestant.tokens.append(token)
                if contestant.query:
                    contestant.scored.append(self.c.tokens_scored(contestant.query))
        for sampler in samplers:
            self.c.lk_sampler_destroy(sampler)

    def by_peer(self, model: Model, matrix: int | None, threads: int, sampler: int, h: Any) -> Any:
        if matrix is None:
            return self.c.step_on_row(sampler, model.product(h).data_ptr())
        return self.c.step_by_product(matrix, sampler, h.data_ptr(), threads)

    def by_head(self, query: int, sampler: int, state: Any) -> Any:
        return self.c.step_by_head(query, sampler, state.data_ptr())

    def report(self, case: list[str], risk: float, peer: Contestant, ours: Contestant) -> None:
        name, kind, step, _ = case
        # PyTorch sums in another order than our scorer, which may move a draw to its neighbour.
        allowed = len(ours.tokens) // 16 if kind == "float32" else 0
        if sum(a != b for a, b in zip(ours.tokens, peer.tokens, strict=True)) > allowed:
            sys.exit(f"{name} in {kind}, {step}: the head's tokens are not the product's")
        theirs, own = map(statistics.median, (peer.milliseconds, ours.milliseconds))
        target = {"chat": CHAT_TARGETS[risk].get(kind), "top_p": WHOLE_ROW_TARGET}.get(step)
        self.steps.append(
            {
                **dict(zip(("head", "type", "step", "threads"), case, strict=True)),
                "risk": f"{risk:g}",
                "tokens scored": round(statistics.mean(ours.scored)),
                "peer ms": theirs,
                "ms": own,
                "p99": float(np.percentile(ours.milliseconds, 99)),
                "times": theirs / own,
                "times target": f"≥ {target:.3g}" if target else "",
            }
        )

    def run(self, model: Model, kind: str) -> None:
        bias = None if model.bias is None else model.bias.data_ptr()
        shape = model.vocab, model.width
        matrix = self.c.matrix_create(kind.encode(), model.weights.data_ptr(), bias, *shape)
        if not matrix:
            return
        indexes = {risk: self.index(model, kind, matrix, risk) for risk in self.args.risks}
        for threads in self.args.threads:
            torch.set_num_threads(threads)
            queries = [
                self.c.screened_open(matrix, index.ctypes, len(index), threads)
                for index in indexes.values()
            ]
            peers_matrix = None if kind == "float32" else matrix
            for step in self.args.steps:
                peer = Contestant(functools.partial(self.by_peer, model, peers_matrix, threads))
                ours = [Contestant(functools.partial(self.by_head, q), q) for q in queries]
                self.race(model, [peer, *ours], step, threads)
                for risk, contestant in zip(indexes, ours, strict=True):
                    self.report([model.name, kind, step, str(threads)], risk, peer, contestant)
            for query in queries:
                self.c.screened_close(query)
        self.c.matrix_destroy(matrix)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-head", description=__doc__)
    add = parser.add_argument
    add("library", help=argparse.SUPPRESS)
    add("heads", nargs="+", type=Path, help=argparse.SUPPRESS)
    add("--models", nargs="+", metavar="PREFIX", default=[""], help="(default: all four)")
    add("--types", nargs="+", choices=TYPES, default=TYPES)
    add("--steps", nargs="+", choices=SETTINGS, default=["chat"])
    add("--risks", nargs="+", type=float, choices=RISKS, default=RISKS)
    add("--threads", nargs="*", type=int, default=[1, 2], help="with none, it only builds")
    add("--states", type=int, default=12, help="of each of the three kinds of text")
    add("--indexes", type=Path, help="a folder that keeps the indexes from run to run")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args, args.indexes or Path(scratch))
        for folder in args.heads:
            if folder.name.startswith(tuple(args.models)):
                model = Model(folder, args.states)
                for kind in args.types:
                    bench.run(model, kind)
    software = f"{bench.c.lk_backend().decode()} backend, torch {torch.__version__}"
    results.save("head-index", bench.builds, software=software)
    results.save("head-steps", bench.steps, software=software)


if __name__ == "__main__":
    main()
