"""From a benchmark's cases, through its file, to a page."""

import pytest

from tools.dev import figures, results
from tools.dev.shell import DevError


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "BUILD", tmp_path)
    monkeypatch.setattr(results, "_cpu", lambda: "Some CPU (25/1)")
    monkeypatch.setattr(figures, "_RESULTS", tmp_path / "results")

    def write(name, headings, *cases):
        results.save(name, [dict(zip(headings.split(";"), case, strict=True)) for case in cases])

    return write


def cells(text):
    lines = [line for line in text.splitlines() if line.startswith("| ")]
    return [";".join(map(str.strip, line.strip("|").split("|"))) for line in lines]


def table(arguments):
    return cells(figures.written(f"<!-- figures: {arguments} -->\n| stale |\n<!-- end -->"))


@pytest.mark.parametrize("page", figures.PAGES, ids=lambda page: page.name)
def test_a_page_has_the_committed_results(page):
    text = page.read_text(encoding="utf-8")
    assert "<!-- figures: " in text
    assert text == figures.written(text), "run ./dev figures"


def test_a_run_marks_its_misses_and_the_bound_itself_is_no_miss(save, capsys):
    cases = [(1.149, "≥ 1.15"), (1.15, "≥ 1.15"), (2048, "≤ 1024"), (3, "≤ 3"), ("", "≤ 3")]
    save("a", "n;x;x target", *((n, *case) for n, case in enumerate(cases)))
    marked = ["0;1.15 (≥ 1.15 MISS)", "1;1.15 (≥ 1.15)", "2;2,048 (≤ 1024 MISS)", "3;3 (≤ 3)"]
    assert cells(capsys.readouterr().out) == ["n;x", *marked, "4;"]


def test_a_page_shows_no_target_and_no_cpu_family(save):
    save("a", "x;x target", (1.149, "≥ 1.15"))
    assert table("a.csv file cpu x") == ["file;cpu;x", "a;Some CPU;1.15"]


def test_rows_are_chosen_labelled_and_spread_over_columns_in_the_order_asked(save):
    cases = [("a", "chat", 1, 5), ("a", "chat", 2, 6), ("a", "draw", 1, 7), ("b", "draw", 1, 8)]
    save("a", "model;step;threads;x", *cases)
    shown = table("a.csv threads=1 'step=draw>no cut|chat' model>name x/step")
    assert shown == ["name;no cut;chat", "a;7;5", "b;8;"]


def test_an_empty_value_chooses_rows_without_that_column(save):
    save("a", "step;users;x", ("chat", 1, 5), ("chat", 8, 6))
    save("b", "step;x", ("draw", 7))
    assert table("*.csv users=1| step x") == ["step;x", "chat;5", "draw;7"]


@pytest.mark.parametrize(
    "arguments", ["a.csv step x", "a.csv threads=3 step x", "a.csv threads y", "b.csv x x"]
)
def test_a_table_that_would_hide_a_row_or_lack_one_is_an_error(save, arguments):
    save("a", "step;threads;x", ("chat", 1, 5), ("chat", 2, 6))
    with pytest.raises(DevError):
        table(arguments)
