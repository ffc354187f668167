"""How benchmark runs are read, held against targets and compared."""

import contextlib
import io
import json
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from unittest import mock

from tools.dev import bench_compare, figures, results
from tools.dev.bench_cases import Case, Result, Run, load, summarise
from tools.dev.bench_report import markdown
from tools.dev.bench_targets import against_floor, against_other_cases, against_rivals
from tools.dev.shell import DevError

CHAT = Case("chat", "medium", backend="avx2")
DRAW = Case("draw", "broad", backend="avx2")


def result(median, read=10, exp=50, **rivals):
    return Result(median, 2 * median, {"R": read, "E": exp, **rivals})


def entry(case, median, read=10, exp=50, **more):
    floors = {"R": read, "R_p99": read, "E": exp, "E_p99": exp}
    name = f"{case}/manual_time"
    return {"run_name": name, "median": median, "p99": median, **floors, **more}


class WithFiles(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def write(self, name, entries, **context):
        path = self.folder / name
        path.write_text(json.dumps({"context": context, "benchmarks": entries}))
        return path


class Reading(WithFiles):
    def test_repetitions_give_their_median_and_other_aggregates_are_ignored(self):
        entries = [entry(CHAT, time) for time in (10, 90, 20)]
        entries += [entry(CHAT, 40, aggregate_name=name) for name in ("mean", "stddev", "cv")]
        self.assertEqual(load(self.write("run", entries)).results[CHAT].median, 20)

    def test_a_run_of_the_first_release_has_its_median_as_the_time(self):
        old = entry(CHAT, 0, real_time=20)
        del old["median"]
        self.assertEqual(load(self.write("run", [old])).results[CHAT].median, 20)

    def test_the_summary_holds_the_results_and_not_the_host(self):
        wrong = entry(DRAW, 0, error_occurred=True, error_message="a wrong answer")
        whole = self.write(
            "run", [entry(CHAT, 20.5, torch=9, torch_p99=10), wrong], host_name="mine"
        )
        summarise(whole, self.folder / "summary")
        self.assertEqual(load(self.folder / "summary"), replace(load(whole), context={}))

    def test_a_file_that_is_no_run_is_refused(self):
        for text in ("", "[]", "{}", '{"context": {}, "benchmarks": [{"run_name": "BM_x"}]}'):
            (self.folder / "bad").write_text(text)
            self.assertRaises(DevError, load, self.folder / "bad")
        self.assertRaises(DevError, load, self.folder / "missing")


class Comparing(WithFiles):
    def compare(self, before, after, *flags):
        paths = [str(self.write("before", before)), str(self.write("after", after))]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            status = bench_compare.main([*paths, *flags])
        return status, printed.getvalue()

    def test_only_the_slower_case_is_named(self):
        status, text = self.compare(
            [entry(CHAT, 20), entry(DRAW, 80)], [entry(CHAT, 25), entry(DRAW, 84)]
        )
        self.assertEqual(status, 1)
        self.assertRegex(text, rf"Slower[\s\S]*{CHAT} .* 2.00 R .* 2.50 R .* \+25%")
        self.assertNotIn(str(DRAW), text)

    def test_a_machine_that_is_slower_as_a_whole_blames_nothing(self):
        status, _ = self.compare([entry(CHAT, 20)], [entry(CHAT, 40, read=20, exp=100)])
        self.assertEqual(status, 0)

    def test_a_faster_machine_hides_nothing(self):
        status, _ = self.compare([entry(CHAT, 20)], [entry(CHAT, 15, read=5, exp=25)])
        self.assertEqual(status, 1)

    def test_a_step_that_weighs_the_row_is_held_against_the_exp_floor(self):
        status, _ = self.compare([entry(DRAW, 80)], [entry(DRAW, 80, read=5)])
        self.assertEqual(status, 0)

    def test_a_faster_case_is_no_failure(self):
        status, text = self.compare([entry(CHAT, 20)], [entry(CHAT, 10)])
        self.assertEqual(status, 0)
        self.assertIn("0 slower, 1 faster", text)

    def test_the_threshold_decides_what_counts(self):
        status, _ = self.compare([entry(CHAT, 20)], [entry(CHAT, 25)], "--threshold=30")
        self.assertEqual(status, 0)

    def test_a_wrong_answer_fails(self):
        wrong = entry(CHAT, 0, error_occurred=True, error_message="a wrong answer")
        status, text = self.compare([entry(CHAT, 20)], [wrong])
        self.assertEqual(status, 1)
        self.assertIn("a wrong answer", text)

    def test_runs_with_no_case_in_common_are_refused(self):
        self.assertRaises(DevError, self.compare, [entry(CHAT, 20)], [entry(DRAW, 80)])


class Targets(unittest.TestCase):
    def limit(self, **fields):
        return against_floor(CHAT._replace(**fields), result(20)).limit

    def test_the_limit_itself_is_met(self):
        self.assertFalse(against_floor(CHAT, result(15)).missed)
        self.assertTrue(against_floor(CHAT, result(15.1)).missed)

    def test_the_limit_follows_backend_and_size(self):
        self.assertEqual(self.limit(backend="avx512"), 2.25)
        self.assertEqual(self.limit(backend="neon"), 1.5)
        self.assertEqual(self.limit(vocab=32_000), 3)
        self.assertEqual(self.limit(cache="cold"), 1.5)
        for fields in ({"backend": "scalar"}, {"vocab": 50_257}, {"rows": "ascending"}):
            self.assertIsNone(self.limit(**fields))

    def test_real_rows_get_the_target_of_a_like_nucleus(self):
        limits = {"m:1-9": 3, "m:10-99": 1.4, "m:1000-": 2.2, "m": None, "flat-low": 2.7}
        for rows, limit in limits.items():
            self.assertEqual(self.limit(workload="top_p", rows=rows), limit)

    def test_peers_that_share_the_work_add_up(self):
        timed = result(20, xgrammar=50, **{"llama.cpp": 130})
        [verdict] = against_rivals(CHAT._replace(workload="bitmask_1"), timed)
        self.assertEqual((verdict.ratio, verdict.missed), (9, True))

    def test_no_peer_may_be_faster_and_the_engines_must_be_ten_times_slower(self):
        timed = result(20, vllm=100, highway=19, baseline=21)
        for workload, vllm_missed in (("chat", True), ("greedy", False)):
            verdicts = against_rivals(CHAT._replace(workload=workload), timed)
            wanted = [("highway", True), ("baseline", False), ("vllm", vllm_missed)]
            self.assertEqual([(verdict.of, verdict.missed) for verdict in verdicts], wanted)

    def test_a_peer_that_did_not_run_gives_no_verdict(self):
        self.assertEqual(against_rivals(CHAT, result(20)), [])

    def test_hostile_rows_are_held_against_the_slowest_ordinary_ones(self):
        flat, equal = CHAT._replace(rows="flat"), CHAT._replace(rows="equal")
        run = Run({CHAT: result(10), flat: result(20), equal: result(50)})
        [(case, verdict)] = against_other_cases(run)
        self.assertEqual((case, verdict.ratio, verdict.missed), (equal, 2.5, False))

    def test_chat_on_16_bits_must_beat_float32_and_other_steps_come_near(self):
        results = {CHAT: result(20), CHAT._replace(dtype="f16"): result(21)}
        results |= {DRAW: result(80), DRAW._replace(dtype="f16"): result(84)}
        verdicts = against_other_cases(Run(results))
        self.assertEqual([verdict.missed for _, verdict in verdicts], [True, False])

    def test_the_table_marks_and_counts_misses(self):
        text = markdown(Run({CHAT: result(30), DRAW: result(60)}))
        self.assertRegex(text, r"chat .* 3.00 R +\| ≤ 1.5 MISS")
        self.assertIn("Targets: 1 met, 1 missed", text)


class Figures(unittest.TestCase):
    def test_the_pages_have_the_committed_results(self):
        for page in figures.PAGES:
            text = page.read_text(encoding="utf-8")
            self.assertIn("<!-- figures: ", text)
            self.assertEqual(text, figures.written(text), "run ./dev figures")


class Tables(unittest.TestCase):
    """From a benchmark's cases, through its file, to a page."""

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.build = Path(scratch.name)

    def save(self, name, headings, *cases, cpu="one CPU"):
        with (
            mock.patch.multiple(results, BUILD=self.build, _cpu=lambda: cpu),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            results.save(name, [dict(zip(headings, case, strict=True)) for case in cases])

    def table(self, arguments):
        with mock.patch.object(figures, "_RESULTS", self.build / "results"):
            page = figures.written(f"<!-- figures: {arguments} -->\nstale\n<!-- end -->")
        lines = [line for line in page.splitlines()[1:-1] if line.strip("|-")]
        return [";".join(map(str.strip, line.strip("|").split("|"))) for line in lines]

    def test_a_miss_is_bold_and_the_bound_itself_is_no_miss(self):
        cases = [(1.149, "≥ 1.15"), (1.15, "≥ 1.15"), (2048, "≤ 1024"), (3, "≤ 3"), ("", "≤ 3")]
        self.save("a", ("n", "x", "x target"), *((n, *case) for n, case in enumerate(cases)))
        cells = ["0;**1.15** (≥ 1.15)", "1;1.15 (≥ 1.15)", "2;**2,048** (≤ 1024)", "3;3 (≤ 3)"]
        self.assertEqual(self.table("a.csv n x"), ["n;x", *cells, "4;", "one CPU"])

    def test_rows_are_chosen_and_spread_over_columns(self):
        cases = [("a", "chat", 1, 5), ("a", "chat", 2, 6), ("a", "draw", 1, 7), ("b", "draw", 1, 8)]
        self.save("a", ("model", "step", "threads", "x"), *cases)
        expected = ["model;chat;draw", "a;5;7", "b;;8", "one CPU"]
        self.assertEqual(self.table("a.csv threads=1 model x/step"), expected)

    def test_rows_of_two_cpus_each_name_their_own(self):
        self.save("a", ("step", "slots", "x"), ("chat", 1, 5), ("chat", 8, 6))
        self.save("b", ("step", "x"), ("chat", 7), cpu="another")
        expected = ["cpu;step;x", "one CPU;chat;5", "another;chat;7"]
        self.assertEqual(self.table("*.csv slots=1| step x"), expected)

    def test_a_table_that_would_hide_a_row_or_lack_one_is_an_error(self):
        self.save("a", ("step", "threads", "x"), ("chat", 1, 5), ("chat", 2, 6))
        for arguments in ("a.csv step x", "a.csv threads=3 step x", "a.csv threads y", "b.csv x x"):
            with self.subTest(arguments), self.assertRaises(DevError):
                self.table(arguments)
