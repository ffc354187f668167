"""logitkit-bench as a user has it: installed, and run in a folder of the user's own."""

import csv
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.docs import snippets
from tools.dev import meson, shell
from tools.dev.paths import ROOT

VOCAB = 4099  # small, and no multiple of a vector
SMALL = f"--sizes={VOCAB}"
HOT = "--set temperature=2 --set min_p=0.05"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    options = {"bench": "true", "optimization": "1", "prefix": "/", "bindir": "bin"}
    folder, prefix = meson.Build("bench-O1", options).compile(), tmp_path_factory.mktemp("prefix")
    shell.output(["meson", "install", "-C", folder, "--destdir", prefix])
    return prefix / "bin/logitkit-bench"


class Run:
    def __init__(self, done):
        self.status, self.out, self.errors = done.returncode, done.stdout, done.stderr

    @property
    def rows(self):
        assert self.status == 0, self.errors
        return list(csv.DictReader(self.out.splitlines()))

    def values(self, *columns):
        return {";".join(row[column] for column in columns) for row in self.rows}


@pytest.fixture
def bench(program, tmp_path):
    def run(arguments, *before):
        command = [*before, program, "--seconds=1e-5", *arguments.split()]
        return Run(shell.attempt(command, cwd=tmp_path))

    return run


@pytest.fixture
def logits(tmp_path):
    rows = np.random.default_rng(0).normal(0, 3, (5, 1000)).astype(np.float32)
    rows[:, ::7] = -np.inf
    np.save(tmp_path / "logits.npy", rows)
    return rows


def build_rival(folder, *flags, source=ROOT / "tests/bench/rival.c"):
    shell.output(["cc", "-shared", "-fPIC", *flags, source, "-o", folder / "mine.so", "-lm"])


def test_it_holds_no_path_of_the_checkout(program):
    assert bytes(ROOT) not in program.read_bytes()


def test_alone_it_prints_a_short_table_across_sizes(program, tmp_path):
    lines = shell.output([program, "--seconds=1e-5", "--no-peers"], cwd=tmp_path).splitlines()
    assert [line.split()[2] for line in lines if line.startswith("chat")] == [
        *("32000", "128256", "262144")
    ]
    assert len(lines) < 40 and not any("≤" in line for line in lines)


def test_every_workload_gives_right_answers(bench):
    listed = {line.split()[0] for line in bench("--list").out.partition("\n\n")[0].splitlines()}
    assert len(listed) > 90
    assert bench(f"* {SMALL} --csv=-").values("workload") == listed


def test_every_kind_of_rows_type_and_backend_gives_right_answers(bench):
    lists = dict(re.findall(r"(?m)^(Kinds of rows|Backends): (.*)", bench("--list").out))
    kinds, backends = lists["Kinds of rows"].split(), lists["Backends"].split()
    assert bench(f"chat {SMALL} --csv=- --rows={','.join(kinds)}").values("rows") == set(kinds)
    varied = f"--backends={','.join(backends)} --types=f32,f16,bf16 --caches=warm,cold"
    run = bench(f"chat {SMALL} --csv=- {varied}")
    assert len(run.values("backend", "type", "cache")) == len(backends) * 3 * 2


def test_google_benchmark_gets_its_flags(bench, tmp_path):
    flags = "--benchmark_filter=^chat --benchmark_repetitions=2 --benchmark_out=run.json"
    assert bench(f"greedy chat {SMALL} --csv=- {flags}").values("workload") == {"chat"}
    runs = json.loads((tmp_path / "run.json").read_text())["benchmarks"]
    assert sum(run["run_type"] == "iteration" and run["median"] > 0 for run in runs) == 2


def test_targets_are_marked_only_where_they_hold(bench):
    def limits(arguments):
        rows = bench(f"{arguments} --no-peers --csv=-").rows
        return {row["against"]: row["ratio target"] for row in rows if row["ratio target"]}

    backend = bench(f"chat {SMALL} --csv=-").rows[0]["backend"]
    wanted = {"avx2": {"R": "≤ 1.5"}, "neon": {"R": "≤ 1.5"}, "avx512": {"R": "≤ 1.7"}}
    assert limits("chat") == wanted.get(backend, {})
    assert limits(f"chat {SMALL}") == limits("chat --set top_k=5") == {}
    assert limits(f"copy_80k {SMALL}") == {"copy_8k": "≤ 15"}
    counts = re.search(r"Targets: (\d) met, (\d) missed", bench(f"copy_80k {SMALL} --targets").out)
    assert int(counts[1]) + int(counts[2]) == 1


def test_a_busy_core_is_noticed_and_recorded(bench, tmp_path):
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with subprocess.Popen([*pinned, sys.executable, "-c", "while True: pass"]) as other:
        try:
            run = bench(f"chat {SMALL} --seconds=0.05 --csv=results.csv", *pinned)
        finally:
            other.kill()
    assert "(noisy: " in run.out and "The machine was noisy in 1 of 1 cases" in run.out
    row = next(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    assert row["noisy"] == "yes" and float(row["noise %"]) > 10


# ---- The user's rows and settings ----


def test_own_rows_and_settings(bench, logits, tmp_path):
    own = f"--rows {tmp_path}/logits.npy --set top_p=0.9 --preset vllm --types f32,f16,bf16"
    assert re.search(r"Settings: vllm top_p=0.9[\s\S]*custom +logits.npy +1000 ", bench(own).out)
    run = bench(f"{own} --csv=-")
    assert run.values("rows", "vocabulary", "against") >= {"logits.npy;1000;plain C"}
    assert str(tmp_path) not in run.out


@pytest.mark.parametrize(
    "shape", [(1000,), (2, 3, 500), (300, 256)], ids=["one row", "a batch", "more than are taken"]
)
def test_a_file_of(bench, tmp_path, shape):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).random(shape, np.float32))
    assert bench("--rows a.npy --csv=-").values("vocabulary") == {str(shape[-1])}


def test_a_sparse_row_may_have_one_token(bench, logits, tmp_path):
    logits[0, 2:] = -np.inf
    np.save(tmp_path / "a.npy", logits)
    assert "dense_256" in bench("sparse_256 --rows a.npy --csv=-").values("against")


def test_a_range_chooses_rows_by_what_top_p_keeps(bench, tmp_path):
    np.save(tmp_path / "a.npy", np.linspace(0, 1e-3, 1001, dtype=np.float32))
    assert bench("chat --rows a.npy:901-901,a.npy:900-").status == 0
    assert "no row is in that range" in bench("chat --rows a.npy:1-900").errors


def spoiled(rows, value):
    rows[3, 8] = value
    return rows


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rows: rows.astype(np.float64), "holds float64, not float32"),
        (lambda rows: rows.astype(np.float16), "holds float16, not float32"),
        (lambda rows: (rows > 0).astype(np.int32), "holds int32, not float32"),
        (lambda rows: rows.astype(">f4"), "'>f4', not little-endian float32"),
        (lambda rows: rows[:0], "the shape (0, 1000), not (rows, vocabulary)"),
        (lambda rows: rows[0, 1], "the shape ()"),
        (lambda rows: rows.T.copy(), "the shape (1000, 5), but a row must have from 256"),
        (np.asfortranarray, "Fortran's order"),
        (lambda rows: spoiled(rows, np.nan), "NaN in row 3, at token 8"),
        (lambda rows: spoiled(rows, np.inf), "the best logit of row 3 is inf"),
        (lambda rows: rows - np.inf, "the best logit of row 0 is -inf"),
    ],
)
def test_a_bad_array_is_refused_with_its_cause(bench, logits, tmp_path, spoil, cause):
    np.save(tmp_path / "bad.npy", spoil(logits))
    run = bench("--rows bad.npy")
    assert (run.status, run.out) == (2, "") and cause in run.errors


@pytest.mark.parametrize(
    ("kept", "cause"), [(3, "not a .npy file"), (40, "damaged header"), (-1, "lacks row 4 of 5")]
)
def test_a_file_that_is_cut_short_is_refused(bench, logits, tmp_path, kept, cause):
    (tmp_path / "bad.npy").write_bytes((tmp_path / "logits.npy").read_bytes()[:kept])
    assert cause in bench("--rows bad.npy").errors


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--rows absent.npy", "cannot read the rows absent.npy: No such file"),
        ("--rows logits.npy:many", "a range is like 10-99"),
        ("--set top_q=1", "there is no setting 'top_q'"),
        ("--set top_p=2", "top_p must be from 0 to 1, not '2'"),
        ("--set top_p=", "top_p must be"),
        ("--set top_p", "--set takes NAME=VALUE"),
        ("--preset fast", "there is no preset 'fast'"),
        ("--sizes 5", "a size is from 256"),
        ("--types f64", "'f64' is not f32, f16 or bf16"),
        ("--backends mmx", "no backend 'mmx'"),
        ("--seconds 0", "--seconds is above 0"),
        ("--csv absent/a.csv", "cannot write absent/a.csv"),
        ("--rival absent.so", "cannot load the rival"),
        ("--rival libm.so.6", "exports no rival_sample"),
        ("--fast", "--help lists the options"),
        ("chit", "no workload matches 'chit'"),
    ],
)
def test_a_bad_argument_is_refused_with_its_cause(bench, logits, arguments, cause):
    run = bench(arguments)
    assert (run.status, run.out) == (2, "") and cause in run.errors


# ---- The user's sampler ----


def test_the_manuals_rival(bench, logits, tmp_path):
    [snippet] = snippets.find("c", pages=["docs/benchmarks.md"])
    (tmp_path / "mine.c").write_text(snippet.code)
    build_rival(tmp_path, source=tmp_path / "mine.c")
    run = bench("--rows logits.npy --set temperature=0.7 --rival mine.so")
    assert run.status == 0 and "× mine.so" in run.out
    run = bench("--rows logits.npy --rival mine.so --csv=-")
    timed = {row["workload"] for row in run.rows if row["against"] == "mine.so"}
    assert timed == {"greedy", "draw"} and "mine.so declines the settings of chat" in run.errors


@pytest.mark.parametrize("preset", ["transformers", "llama.cpp"])
def test_a_rival_may_apply_temperature_first(bench, logits, tmp_path, preset):
    build_rival(tmp_path)
    run = bench(f"--rows logits.npy --preset {preset} {HOT} --rival mine.so --csv=-")
    assert "mine.so" in run.values("against")


def test_a_rival_that_keeps_too_much_fails(bench, logits, tmp_path):
    build_rival(tmp_path, "-DLOOSE")
    run = bench(f"--rows logits.npy {HOT} --rival mine.so")
    assert run.status == 1 and re.search(r"FAILED: mine.so chose token \d+, which", run.out)


def test_a_rival_gets_the_users_text(bench, logits, tmp_path):
    build_rival(tmp_path)
    arguments = f"--rows logits.npy {HOT} --set repetition_penalty=3 --rival mine.so --csv=-"
    (tmp_path / "logits.tokens.txt").write_text(" ".join(map(str, logits.argmax(axis=1))))
    assert "mine.so" in bench(arguments).values("against")
    (tmp_path / "logits.tokens.txt").write_text("1 2 1000")
    assert "'1000', which is no token id below 1000" in bench(arguments).errors
