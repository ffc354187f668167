"""The speed targets, and how a run stands against them."""

from collections.abc import Iterator
from typing import NamedTuple

from .bench_cases import HOSTILE, ORDINARY, SIZES, TENFOLD_SIZE, Case, Result, Run
from .rows import GROUPS


class Target(NamedTuple):
    workload: str
    nucleus: str | None  # None for any ordinary or real rows
    floor: str
    avx2: float  # and NEON
    avx512: float
    title: str
    dtypes: tuple[str, ...] = ("f32",)


TARGETS = (
    Target("greedy", None, "R", 1.2, 1.4, "greedy"),
    Target("chat", None, "R", 1.5, 2.25, "chat"),
    Target("penalties_64", None, "R", 1.7, 2.5, "chat, three penalties over 64 tokens"),
    Target("penalties_8k", None, "R", 2.2, 3, "chat, three penalties over 8,192 tokens"),
    Target("ngram_dry", None, "R", 2, 3, "chat, 4-gram blocking and DRY over 8,192 tokens"),
    Target("bitmask_1", None, "R", 2, 2.75, "chat, a grammar that allows 1%"),
    Target("bitmask_99", None, "R", 2, 2.75, "chat, a grammar that allows 99%"),
    Target("min_p", "narrow", "R", 1.4, 2, "min_p 0.05, nucleus 3"),
    Target("min_p", "medium", "R", 1.4, 2, "min_p 0.05, nucleus 30"),
    Target("top_p", "narrow", "R", 3, 4, "top_p 0.9, nucleus 3"),
    Target("top_p", "medium", "E", 1.4, 1.4, "top_p 0.9, nucleus 30"),
    Target("top_p", "broad", "E", 2.2, 2.2, "top_p 0.9, nucleus of thousands", ("f32", "bf16")),
    Target("top_p", "flat", "E", 2.7, 2.7, "top_p 0.9, flat", ("f32", "bf16")),
    Target("draw", None, "E", 1.3, 1.3, "plain draw"),
    Target("typical", "broad", "E", 3.3, 3.3, "typical_p 0.9, nucleus of thousands"),
    Target("lk_softmax", None, "E", 1.5, 1.5, "softmax"),
    Target("logprobs", None, "E", 1.35, 1.35, "chat with the top 20 raw logprobs"),
    Target("lk_score", None, "E", 1.35, 1.35, "a token's logprob and rank"),
    Target("lk_top_k_1000", None, "R", 6, 12, "top-1,000, sorted"),
)
TARGET_SIZES = range(119_547, 262_144 + 1)
SMALL_SIZES = range(32_000, 32_768 + 1)  # these get twice the limit

# Nothing may be slower than these. A targeted step must be ten times faster than the first two.
PEERS = ("llama.cpp", "vllm", "highway", "baseline", "transformers", "torch", "numpy", "xgrammar")
_VECTOR_BACKENDS = ("avx2", "avx512", "neon")

# Workloads that must beat a rival, and have no floor.
RACES = {
    "read_floor": ("numpy", 1),
    "prompt_32k": ("llama.cpp-accept", 1),
    "sparse_256": ("dense-256", 1 / 1.5),
    "batch_chat": ("one-core", 1.8),
    "batch_top_p": ("one-core", 1.8),
    "batch_uneven": ("one-core", 1.8),
}

# How many times faster than PyTorch each method must be, on its real rows.
METHODS = {
    "method_contrast_logits": 15,
    "method_contrast": 6,
    "method_beams": 6,
    "method_beams_penalty": 6,
    "method_speculation": 20,
    "method_dola": 2,
    "method_guidance": 2,
    "method_diversity": 2,
}

# A workload, the same with a tenth of the history, and how many times slower it may be.
# Linear is taken as within 1.5 of ten times.
TENFOLD_HISTORIES = (
    ("penalties_80k", "penalties_8k", 1.5),
    ("prompt_320k", "prompt_32k", 15),
    ("prompt_indexed_320k", "prompt_indexed_32k", 15),
    ("accept_equal_100k", "accept_equal_10k", 15),
    ("rewind_80k", "rewind_8k", 15),
    ("clone_80k", "clone_8k", 15),
    ("copy_80k", "copy_8k", 15),
    ("request_shift_80k", "request_shift_8k", 1.5),
    ("request_loop_80k", "request_loop_8k", 15),
    ("request_dry_320k", "request_dry_32k", 15),
)

# The worst that a request can ask for, its harmless twin, and how many times slower it may be.
WORST_REQUESTS = (
    ("request_colliding", "request_random", 5),
    ("request_long_ngrams", "request_random", 5),
    ("request_false_starts", "request_random_128k", 5),
    ("request_breakers", "request_dry_32k", 3),
    ("request_long_breakers", "request_dry_rising", 10),
    ("request_sequences", "chat", 1.5),
    ("request_set_sequences_100k", "request_set_sequences_10k", 30),  # it outgrows the caches
    ("request_set_bias_32k", "request_set_bias_3k", 15),
)


class Verdict(NamedTuple):
    """A ratio beside its limit, which is None where no target applies."""

    ratio: float
    of: str
    limit: float | None = None
    at_least: bool = False

    @property
    def missed(self) -> bool:
        if self.limit is None:
            return False
        return self.ratio < self.limit if self.at_least else self.ratio > self.limit


def target_for(case: Case) -> Target | None:
    if case.rows in HOSTILE:
        return None
    matching = (t for t in TARGETS if t.workload == case.workload)
    return next((t for t in matching if t.nucleus in (None, case.nucleus)), None)


def _applies(target: Target, case: Case) -> bool:
    return case.backend in _VECTOR_BACKENDS and case.dtype in target.dtypes


def against_floor(case: Case, result: Result) -> Verdict:
    target = target_for(case)
    floor = target.floor if target else result.nearest_floor
    limit = None
    if target and _applies(target, case):
        usual = target.avx512 if case.backend == "avx512" else target.avx2
        if case.vocab in TARGET_SIZES:
            limit = usual
        elif case.vocab in SMALL_SIZES:
            limit = 2 * usual
    return Verdict(result.over(floor), floor, limit)


def _times_wanted(case: Case, rival: str) -> float | None:
    if case.backend not in _VECTOR_BACKENDS or case.cache != "warm":
        return None
    if RACES.get(case.workload, ("",))[0] == rival:
        return RACES[case.workload][1]
    if case.workload in METHODS and case.rows == GROUPS:
        return METHODS[case.workload]
    targeted = target_for(case) and case.vocab in TARGET_SIZES
    if targeted and (rival == "llama.cpp" or (rival == "vllm" and case.workload != "greedy")):
        return 10
    return 1 if rival in PEERS else None


def against_rivals(case: Case, result: Result) -> list[Verdict]:
    """How many times faster than each rival that ran, the fastest first."""
    times = {name: time for name, time in result.others.items() if name not in ("R", "E")}
    if {"xgrammar", "llama.cpp"} <= times.keys():  # one applies the mask, and the other samples
        times["llama.cpp"] += times.pop("xgrammar")
    return sorted(
        Verdict(time / result.median, name, _times_wanted(case, name), at_least=True)
        for name, time in times.items()
    )


def _relative(run: Run, case: Case, base: Case) -> float:
    """One case over another. Each is taken over its own floor, to cancel the machine's drift."""
    floor = against_floor(base, run.results[base]).of
    return run.results[case].over(floor) / run.results[base].over(floor)


def _pairs(run: Run, case: Case) -> Iterator[tuple[str, Case, float]]:
    """The cases that this one is held against, each with a description and a limit."""
    if case.dtype != "f32":
        limit = 1 if case.workload in ("greedy", "chat") else 1.1
        yield "float32", case._replace(dtype="f32"), limit
    if case.vocab == TENFOLD_SIZE:
        yield "a tenth of the vocabulary", case._replace(vocab=SIZES[-1]), 1.5
    for longer, shorter, limit in TENFOLD_HISTORIES:
        if case.workload == longer:
            yield "a tenth of the history", case._replace(workload=shorter), limit
    for worst, harmless, limit in WORST_REQUESTS:
        if case.workload == worst:
            yield harmless, case._replace(workload=harmless), limit
    if case.rows in HOSTILE:
        ordinary = [c for rows in ORDINARY if (c := case._replace(rows=rows)) in run.results]
        if ordinary:
            slowest = max(ordinary, key=lambda other: run.results[other].over("E"))
            yield f"the slowest ordinary rows, {slowest.rows}", slowest, 3


def against_other_cases(run: Run) -> list[tuple[Case, Verdict]]:
    return [
        (case, Verdict(_relative(run, case, base), description, limit))
        for case in run.results
        for description, base, limit in _pairs(run, case)
        if base in run.results
    ]


def verdicts(run: Run) -> list[tuple[Case, Verdict]]:
    """Every target that applies to the run."""
    found = against_other_cases(run)
    for case, result in run.results.items():
        found += [(case, v) for v in (against_floor(case, result), *against_rivals(case, result))]
    return [(case, verdict) for case, verdict in found if verdict.limit is not None]
