"""The benchmarks build and give right answers, and their reports are judged rightly."""

from tools.dev import meson, shell
from tools.dev.bench_cases import HOSTILE, ORDINARY, load
from tools.dev.bench_plan import Catalogue

_VOCAB = 4099  # small, and no multiple of a vector


def test_every_benchmark_runs_and_gives_right_answers(tmp_path):
    """Every workload once, and one step across every other field of a case."""
    build = meson.Build("bench-O1", {"bench": "true", "optimization": "1"})
    program = build.make("bench/logitkit-bench")
    catalogue = Catalogue.parse(shell.output([program, "--list"]))
    every = [catalogue.usual(name)[0]._replace(vocab=_VOCAB) for name in catalogue.usual_rows]
    chat = next(case for case in every if case.workload == "chat")
    cases = {
        *every,
        *(chat._replace(backend=backend) for backend in catalogue.backends),
        *(chat._replace(rows=rows) for rows in (*ORDINARY, *HOSTILE)),
        *(chat._replace(dtype=dtype, cache="cold") for dtype in ("f32", "f16", "bf16")),
    }
    report = tmp_path / "run.json"
    flags = ["--benchmark_min_time=1e-5", "--benchmark_repetitions=2", f"--benchmark_out={report}"]
    shell.output([program, *flags, *sorted(map(str, cases))])
    assert load(report).results.keys() == cases
