"""Benchmark cases, and the results of a run."""

import json
import statistics
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .shell import DevError

SIZES = (32_000, 50_257, 128_256, 151_936, 201_088, 262_144)
USUAL_SIZE = 128_256
TENFOLD_SIZE = 10 * SIZES[-1]

BEST_FIRST = ("avx512", "avx2", "neon", "portable", "scalar")
FACTS = (
    *("date", "cpu", "cpu_family", "cpu_model", "cpu_caches", "compiler", "logitkit"),
    *("llama.cpp", "vllm", "highway", "transformers", "torch", "numpy", "xgrammar"),
)

NUCLEI = ("narrow", "medium", "broad", "flat")
ORDINARY = (*NUCLEI, *(f"{nucleus}-low" for nucleus in NUCLEI))
HOSTILE = ("ascending", "descending", "equal", "two-values", "one-block", "tail")
# Real rows count as like a synthetic kind when their nucleus at 0.9 is in its range.
REAL_RANGES = {"narrow": (1, 9), "medium": (10, 99), "broad": (1000, 1 << 22)}


def real_rows_name(model: str, nucleus: str) -> str:
    least, greatest = REAL_RANGES[nucleus]
    return f"{model}:{least}-{'' if nucleus == 'broad' else greatest}"


class Case(NamedTuple):
    workload: str
    rows: str
    vocab: int = USUAL_SIZE
    dtype: str = "f32"
    cache: str = "warm"
    backend: str = "scalar"

    @classmethod
    def parse(cls, name: str) -> "Case":
        workload, rows, vocab, dtype, cache, backend = name.split("/")[:6]
        return cls(workload, rows, int(vocab), dtype, cache, backend)

    def __str__(self) -> str:
        return "/".join(map(str, self))

    @property
    def nucleus(self) -> str | None:
        """The ordinary kind that these rows are like, if there is one."""
        if self.rows in ORDINARY:
            return self.rows.removesuffix("-low")
        model = self.rows.partition(":")[0]
        return next((n for n in REAL_RANGES if self.rows == real_rows_name(model, n)), None)


@dataclass(frozen=True)
class Result:
    """Microseconds. `others` has the medians of R, E and the rivals."""

    median: float
    p99: float
    others: Mapping[str, float]
    allocations: float = 0

    def over(self, floor: str) -> float:
        return self.median / self.others[floor]

    @property
    def nearest_floor(self) -> str:
        return "E" if self.median > self.others["E"] else "R"


@dataclass
class Run:
    results: dict[Case, Result]
    errors: dict[Case, str] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)

    @property
    def best_backend(self) -> str:
        return min({case.backend for case in self.results}, key=BEST_FIRST.index)


def _result(repetitions: list[dict[str, Any]]) -> Result:
    def middle(key: str) -> float:
        return float(statistics.median(entry.get(key, 0) for entry in repetitions))

    names = [key.removesuffix("_p99") for key in repetitions[0] if key.endswith("_p99")]
    others = {name: middle(name) for name in names}
    median = "median" if "median" in repetitions[0] else "real_time"  # as 0.1.0 wrote it
    return Result(middle(median), middle("p99"), others, middle("allocations"))


def load(path: Path) -> Run:
    """Reads Google Benchmark's JSON. Repetitions of a case give their median."""
    try:
        report = json.loads(path.read_text())
        run = Run({}, context=report["context"])
        repetitions = defaultdict(list)
        for entry in report["benchmarks"]:
            case = Case.parse(entry["run_name"])
            if entry.get("error_occurred"):
                run.errors[case] = entry["error_message"]
            elif entry.get("aggregate_name", "median") == "median":
                repetitions[case].append(entry)
        run.results = {case: _result(entries) for case, entries in repetitions.items()}
    except OSError as error:
        raise DevError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise DevError(f"{path} is not the JSON of a ./dev bench run") from error
    return run


def summarise(report: Path, path: Path) -> None:
    """Writes what `load` reads of a report, a case to a line. It names no host and no path."""
    whole = json.loads(report.read_text(), parse_float=lambda text: float(f"{float(text):.4g}"))
    kept = {"run_name", "aggregate_name", "error_occurred", "error_message"}
    kept |= {"median", "p99", "allocations"}
    lines = [
        json.dumps(
            {k: v for k, v in entry.items() if k in kept or "_p99" in k or f"{k}_p99" in entry}
        )
        for entry in whole["benchmarks"]
    ]
    facts = json.dumps({key: value for key, value in whole["context"].items() if key in FACTS})
    path.write_text(f'{{"context": {facts}, "benchmarks": [\n' + ",\n".join(lines) + "\n]}\n")
