"""Time steps from hidden states, beside ggml's and PyTorch's products and the same steps.

docs/performance.md has the method. A wrong token fails the run; a missed target does not.
"""

import argparse
import ctypes as ct
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tools.dev import results

# The preset gives the order of the stages: llama.cpp's has the temperature last.
SETTINGS = {
    "chat": (b"llama.cpp", b"top_k=40 top_p=0.95 min_p=0.05 temperature=0.8"),
    "greedy": (b"llama.cpp", b"temperature=0"),
    "top_k": (b"llama.cpp", b"top_k=40"),
    "top_p+min_p": (b"llama.cpp", b"top_p=0.95 min_p=0.05 temperature=0.8"),
    "top_p@0.6": (b"transformers", b"top_p=0.9 temperature=0.6"),
    "top_p": (b"transformers", b"top_p=0.9"),
    "draw@0.7": (b"transformers", b"temperature=0.7"),
    "draw": (b"transformers", b""),
}
TYPES = ("Q8_0", "Q6_K", "Q4_0", "f16", "float32")
TEXTS = {"text": ("prose", "code", "languages"), "replies": ("chat",)}
RISKS = (1e-9, 0.0)
CHAT_TARGETS = {"SmolLM2-135M-Instruct": (5, 4), "gpt2": (7, 6)}  # on one thread, and on more
MULTILINGUAL_TARGETS = (12, 10)
BATCH_TARGETS = {4: 3, 16: 2}
MOST_BITS = {1e-9: 3, 0.0: 5}
MOST_SECONDS = {"gpt2": "≤ 10"}
EVICTED_BYTES = 96 << 20


@dataclass(frozen=True)
class Case:
    head: str
    type: str
    risk: float
    states: str
    step: str
    batch: int
    threads: int

    def target(self) -> float | None:
        """The least that the peer's time over ours should be."""
        many = self.threads > 1
        if self.risk == 0 or self.type in ("f16", "float32"):
            return None
        if self.batch > 1:
            served = self.step == "chat" and self.type != "Q4_0"
            return BATCH_TARGETS.get(self.batch) if served else None
        if self.type == "Q4_0":
            return 2 if self.step == "chat" else None
        return {
            "chat": CHAT_TARGETS.get(self.head, MULTILINGUAL_TARGETS)[many],
            "top_p+min_p": (2.5, 2)[many],
            "top_p@0.6": 1.5 if self.states == "replies" else 0.97,
        }.get(self.step, 0.97)


def load(path: str) -> ct.CDLL:
    library = ct.CDLL(path)
    pointer, size, text = ct.c_void_p, ct.c_size_t, ct.c_char_p
    signatures: tuple[tuple[Any, Any, list[Any]], ...] = (
        (library.evict, ct.c_uint, [pointer, size, ct.c_int]),
        (library.sampler_create, pointer, [size, text, text]),
        (library.step_on_rows, None, [pointer, pointer, size, pointer, pointer]),
        (library.matrix_create, pointer, [text, pointer, pointer, size, size]),
        (library.matrix_destroy, None, [pointer]),
        (library.product_open, pointer, [pointer, size, ct.c_int]),
        (library.product_close, None, [pointer]),
        (library.step_by_product, None, [pointer] * 5),
        (library.save_index, None, [pointer, pointer, size, ct.c_double, text]),
        (library.head_open, pointer, [pointer, pointer, size]),
        (library.screened_open, pointer, [pointer, pointer, size, ct.c_int]),
        (library.screened_close, None, [pointer]),
        (library.step_by_head, None, [pointer] * 5),
        (library.tokens_scored, ct.c_double, [pointer]),
        (library.shared_seconds, ct.c_double, [pointer]),
        (library.whole_row, None, [pointer, size, pointer]),
        (library.lk_head_destroy, None, [pointer]),
        (library.lk_sampler_destroy, None, [pointer]),
        (library.lk_backend, text, []),
    )
    for function, result, arguments in signatures:
        function.restype, function.argtypes = result, arguments
    return library


class Model:
    def __init__(self, folder: Path) -> None:
        self.name = folder.name
        self.weights = torch.from_numpy(np.load(folder / "weights.npy"))
        self.vocab, self.width = self.weights.shape
        biased = (folder / "bias.npy").exists()
        self.bias = torch.from_numpy(np.load(folder / "bias.npy")) if biased else None
        self.tuning = np.load(folder / "tuning.npy")
        self.states = {
            kind: np.concatenate([np.load(folder / f"{name}.npy") for name in names])
            for kind, names in TEXTS.items()
            if (folder / f"{names[0]}.npy").exists()
        }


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

    def cold(self, threads: int, step: Callable[..., None], *arguments: object) -> float:
        """The milliseconds that a step takes from cold caches."""
        self.c.evict(self.evicted.ctypes, EVICTED_BYTES, threads)
        start = time.perf_counter()
        step(*arguments)
        return 1e3 * (time.perf_counter() - start)

    def race(self, case: Case, model: Model, matrix: int, head: int) -> None:
        """The peer and we take turns on each batch of states."""
        c, n = self.c, case.batch
        torch.set_num_threads(case.threads)
        sampler = c.sampler_create(model.vocab, *SETTINGS[case.step])
        product = c.product_open(matrix, n, case.threads)
        screened = c.screened_open(matrix, head, n, case.threads)
        logits = torch.empty(n, model.vocab)
        states, draws = np.empty((n, model.width), np.float32), np.empty(n)
        wanted, tokens = np.empty(n, np.int32), np.empty(n, np.int32)
        given = sampler, states.ctypes.data, draws.ctypes.data

        def by_torch(*_: object) -> None:
            torch.mm(torch.from_numpy(states), model.weights.T, out=logits)
            if model.bias is not None:
                logits.add_(model.bias)
            c.step_on_rows(sampler, logits.data_ptr(), n, draws.ctypes, wanted.ctypes)

        by_peer = by_torch if case.type == "float32" else c.step_by_product
        random = np.random.default_rng(0)
        pool = random.permutation(model.states[case.states])  # a stride would follow the passages
        turns = []
        for turn in range(-2, self.args.turns):  # the first allocate, and check the scorer
            states[:], draws[:] = pool[(turn * n + np.arange(n)) % len(pool)], random.random(n)
            theirs = self.cold(case.threads, by_peer, product, *given, wanted.ctypes.data)
            ours = self.cold(case.threads, c.step_by_head, screened, *given, tokens.ctypes.data)
            alone = 1 - 1e3 * c.shared_seconds(screened) / ours
            turns.append((theirs, ours, c.tokens_scored(screened), alone))
            # A peer that sums in another order than the scorer may draw a neighbour.
            for i in np.flatnonzero(tokens != wanted):
                c.whole_row(screened, i, logits.data_ptr())
                c.step_on_rows(sampler, logits.data_ptr(), 1, draws[i:].ctypes, wanted[i:].ctypes)
                if tokens[i] != wanted[i]:
                    sys.exit(f"{case}: the token is not the whole row's")
        self.report(case, *zip(*turns[2:], strict=True))
        c.screened_close(screened)
        c.product_close(product)
        c.lk_sampler_destroy(sampler)

    def report(self, case: Case, theirs: Any, ours: Any, scored: Any, alone: Any) -> None:
        target = f"≥ {case.target():g}" if case.target() else ""
        self.steps.append(
            {
                **vars(case),
                "risk": f"{case.risk:g}",
                "tokens scored": round(statistics.mean(scored)),
                "share on one thread": statistics.median(alone),
                "peer ms": statistics.median(theirs),
                "ms": statistics.median(ours),
                "p99": float(np.percentile(ours, 99)),
                "times in all": sum(theirs) / sum(ours),
                "times in all target": target,
                "times": statistics.median(theirs) / statistics.median(ours),
                "times target": target,
            }
        )

    def run(self, model: Model, kind: str) -> None:
        args, bias = self.args, None if model.bias is None else model.bias.data_ptr()
        shape = model.vocab, model.width
        matrix = self.c.matrix_create(kind.encode(), model.weights.data_ptr(), bias, *shape)
        if not matrix:
            return
        for risk in args.risks:
            index = self.index(model, kind, matrix, risk)
            head = self.c.head_open(matrix, index.ctypes, len(index))
            for rest in itertools.product(model.states, args.steps, args.batches, args.threads):
                self.race(Case(model.name, kind, risk, *rest), model, matrix, head)
            self.c.lk_head_destroy(head)
        self.c.matrix_destroy(matrix)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-head", description=__doc__)
    add = parser.add_argument
    add("library", help=argparse.SUPPRESS)
    add("heads", nargs="+", type=Path, help=argparse.SUPPRESS)
    add("--models", nargs="+", metavar="PREFIX", default=[""], help="(default: all four)")
    add("--types", nargs="+", choices=TYPES, default=TYPES[:3], help="Q4_0 is repacked")
    add("--steps", nargs="+", choices=SETTINGS, default=["chat"])
    add("--batches", nargs="+", type=int, default=[1], help="states in a step, up to 64")
    add("--risks", nargs="+", type=float, choices=RISKS, default=RISKS[:1])
    add("--threads", nargs="*", type=int, default=[1, 2], help="with none, it only builds")
    add("--turns", type=int, default=48, help="steps that are timed for each case")
    add("--indexes", type=Path, help="a folder that keeps the indexes from run to run")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args, args.indexes or Path(scratch))
        for folder in args.heads:
            if folder.name.startswith(tuple(args.models)):
                model = Model(folder)
                for kind in args.types:
                    bench.run(model, kind)
    software = f"{bench.c.lk_backend().decode()} backend, torch {torch.__version__}"
    results.save("head-index", bench.builds, software=software)
    results.save("head-steps", bench.steps, software=software)


if __name__ == "__main__":
    main()
