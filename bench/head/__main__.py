"""Time steps from hidden states, beside computing every logit with ggml or PyTorch.

With no choice of cases it times the published ones. docs/benchmarks.md has the method. A wrong
token fails the run; a missed target does not.
"""

import argparse
import ctypes as ct
import itertools
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench import timing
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
EVICTED_BYTES = 96 << 20

# Each of these is every combination of some options, with the defaults of the rest.
PUBLISHED: tuple[dict[str, Any], ...] = (
    {},
    {"types": ["Q8_0"], "batches": [4, 16], "turns": 6},
    {"types": ["Q8_0"], "steps": list(SETTINGS)[1:], "turns": 16},
    {"types": ["Q8_0"], "risks": [0.0], "threads": [1], "turns": 16},
    {"types": ["f16", "float32"], "models": ["Smol", "gpt2"], "threads": [1], "turns": 16},
)
DEFAULTS: dict[str, Any] = {
    **{"models": [""], "types": TYPES[:3], "risks": RISKS[:1], "steps": ["chat"]},
    **{"batches": [1], "threads": [1, 2], "turns": 32},
}


@dataclass(frozen=True)
class Case:
    head: str
    type: str
    risk: float
    states: str
    step: str
    batch: int
    threads: int
    turns: int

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


def cases_of(model: Model, choice: dict[str, Any]) -> Iterator[Case]:
    if model.name.startswith(tuple(choice["models"])):
        first = choice["types"], choice["risks"], model.states
        for fields in itertools.product(*first, *map(choice.get, ("steps", "batches", "threads"))):
            yield Case(model.name, *fields, choice["turns"])  # type: ignore[call-arg]


class Bench:
    def __init__(self, library: str, indexes: Path) -> None:
        self.indexes, self.c = indexes, load(library)
        self.evicted = np.ones(EVICTED_BYTES, np.uint8)
        self.builds: list[dict[str, object]] = []
        self.steps: list[dict[str, object]] = []

    def index(self, model: Model, kind: str, matrix: int, risk: float) -> Any:
        """Mapped from its file, as an engine would have it."""
        path = self.indexes / f"{model.name}-{kind}-{risk:g}.index"
        if not path.exists():
            tuning = model.tuning.ctypes, len(model.tuning)
            seconds = timing.seconds(self.c.save_index, matrix, *tuning, risk, bytes(path))
            self.builds.append(
                {
                    "head": model.name,
                    "shape": f"{model.vocab:,} × {model.width}",
                    "type": kind,
                    "risk": f"{risk:g}",
                    "bits a weight": 8 * path.stat().st_size / model.weights.numel(),
                    "bits a weight target": "≤ 3" if risk else "",
                    "seconds": seconds,
                }
            )
        return np.memmap(path, np.uint8, "r")

    def cold(self, threads: int, step: Callable[..., None], *arguments: object) -> float:
        """The milliseconds that a step takes from cold caches."""
        self.c.evict(self.evicted.ctypes, EVICTED_BYTES, threads)
        return 1e3 * timing.seconds(step, *arguments)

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

        random = np.random.default_rng(0)
        pool = random.permutation(model.states[case.states])  # a stride would follow the passages
        points, finished = random.random((case.turns + 2, n)), Counter[int]()

        def check() -> None:
            """A peer that sums in another order than the scorer may draw a neighbour."""
            for i in np.flatnonzero(tokens != wanted):
                c.whole_row(screened, i, logits.data_ptr())
                c.step_on_rows(sampler, logits.data_ptr(), 1, draws[i:].ctypes, wanted[i:].ctypes)
                if tokens[i] != wanted[i]:
                    sys.exit(f"{case}: the token is not the whole row's")

        def take(turn: int, step: Any, engine: int, out: Any) -> tuple[float, float, float]:
            states[:], draws[:] = pool[(turn * n + np.arange(n)) % len(pool)], points[turn]
            ms = self.cold(case.threads, step, engine, *given, out.ctypes.data)
            shared_ms, scored = 1e3 * c.shared_seconds(screened), c.tokens_scored(screened)
            finished[turn] += 1
            if finished[turn] == 2:
                check()
            return ms, scored, 1 - shared_ms / ms

        by_peer = by_torch if case.type == "float32" else c.step_by_product
        ways: list[Callable[[int], tuple[float, float, float]]] = [
            lambda turn: take(turn, c.step_by_head, screened, tokens),
            lambda turn: take(turn, by_peer, product, wanted),
        ]
        # The first two turns allocate, and check the scorer.
        ours, theirs = timing.take_turns(ways, case.turns, warm_ups=2)
        self.report(case, [ms for ms, _, _ in theirs], *zip(*ours, strict=True))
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

    def run(self, model: Model, cases: list[Case]) -> None:
        bias = None if model.bias is None else model.bias.data_ptr()
        weights = model.weights.data_ptr(), bias, model.vocab, model.width
        for kind in dict.fromkeys(case.type for case in cases):
            if not (matrix := self.c.matrix_create(kind.encode(), *weights)):
                continue
            for risk in dict.fromkeys(case.risk for case in cases if case.type == kind):
                index = self.index(model, kind, matrix, risk)
                head = self.c.head_open(matrix, index.ctypes, len(index))
                for case in cases:
                    if (case.type, case.risk) == (kind, risk):
                        self.race(case, model, matrix, head)
                self.c.lk_head_destroy(head)
            self.c.matrix_destroy(matrix)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench-head", description=__doc__, argument_default=argparse.SUPPRESS
    )
    add = parser.add_argument
    add("library", help=argparse.SUPPRESS)
    add("heads", nargs="+", type=Path, help=argparse.SUPPRESS)
    add("--models", nargs="+", metavar="PREFIX", help="(default: all four)")
    add("--types", nargs="+", choices=TYPES, help="Q4_0 is repacked")
    add("--steps", nargs="+", choices=SETTINGS)
    add("--batches", nargs="+", type=int, help="states in a step, up to 64")
    add("--risks", nargs="+", type=float, choices=RISKS)
    add("--threads", nargs="+", type=int)
    add("--turns", type=int, help="steps that are timed for each case")
    add("--indexes", type=Path, default=None, help="a folder that keeps them from run to run")
    args = parser.parse_args()
    chosen = {key: value for key, value in vars(args).items() if key in DEFAULTS}
    plan = [DEFAULTS | choice for choice in ([chosen] if chosen else PUBLISHED)]

    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.library, args.indexes or Path(scratch))
        for model in map(Model, args.heads):
            bench.run(model, [case for choice in plan for case in cases_of(model, choice)])
    software = f"{bench.c.lk_backend().decode()} backend, torch {torch.__version__}"
    results.save("head-index", bench.builds, software=software)
    results.save("head-steps", bench.steps, software=software)


if __name__ == "__main__":
    main()
