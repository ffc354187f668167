"""The benchmarks build and give right answers, and their reports are judged rightly."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import bench, shell
from ..bench_cases import HOSTILE, ORDINARY, Case, load
from ..bench_plan import Catalogue
from ..bench_report import markdown
from ..outcomes import Outcome, expect, succeeds

PACKAGES = bench.PACKAGES
_VOCAB = 4099  # small, and no multiple of a vector


def _cases(catalogue: Catalogue) -> list[Case]:
    """Every workload once, and one step across every other field of a case."""
    every = [catalogue.usual(name)[0]._replace(vocab=_VOCAB) for name in catalogue.usual_rows]
    chat = next(case for case in every if case.workload == "chat")
    varied = [
        *(chat._replace(backend=backend) for backend in catalogue.backends),
        *(chat._replace(rows=rows) for rows in (*ORDINARY, *HOSTILE)),
        *(chat._replace(dtype=dtype, cache="cold") for dtype in ("f32", "f16", "bf16")),
    ]
    return list(dict.fromkeys([*every, *varied]))


def _smoke_run() -> Outcome:
    name = "every benchmark runs and gives right answers"
    program = bench.build()
    cases = _cases(Catalogue.parse(shell.output([program, "--list"])))
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "run.json")
        flags = [
            "--benchmark_min_time=1e-5",
            "--benchmark_repetitions=2",
            f"--benchmark_out={report}",
        ]
        ran = succeeds(name, [program, *flags, *map(str, cases)])
        if ran.status != "passed":
            return ran
        run = load(report)
    return expect(name, run.results.keys() == set(cases), markdown(run))


def check() -> Iterator[Outcome]:
    unit_tests = [sys.executable, "-m", "unittest", "discover", "--start-directory", "tests/bench"]
    done = shell.attempt(unit_tests, merge=True)
    ran = done.returncode == 0 and "Ran 0 tests" not in done.stdout
    yield expect("targets and comparison of runs", ran, done.stdout)
    yield _smoke_run()
