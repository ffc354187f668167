"""Write the tables of README.md and docs/performance.md from the results in bench/results/.

A table stands between <!-- figures: FILE ARGUMENTS --> and <!-- end -->. For the JSON of
./dev bench, the arguments name a function of figures.py. For CSV, FILE may be a pattern, and an
argument is a column to show or `COLUMN=VALUE|VALUE`, which chooses rows; an empty VALUE is for rows
without that column. The last may be `X/Y`: a column of X for each value of Y.
"""

import argparse
import csv
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator
from fnmatch import fnmatch

from . import results, shell
from .bench_cases import FACTS, USUAL_SIZE, Case, Run, load
from .bench_report import number, table
from .bench_targets import TARGETS, Target, Verdict, against_floor, against_rivals, verdicts
from .paths import ROOT

PAGES = (ROOT / "README.md", ROOT / "docs/performance.md")
_RESULTS = ROOT / "bench/results"
_BLOCK = re.compile(r"(<!-- figures: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
_NAMES = {"baseline": "plain C", "highway": "Highway", "vllm": "vLLM", "torch": "PyTorch"}


def _usual(run: Run, rows: str | None = None) -> Iterator[tuple[Target, Case]]:
    """Each target with the case that stands for it: the synthetic one that met the peers."""
    backend = run.best_backend
    for target in TARGETS:
        for case, result in run.results.items():
            kind = case.workload == target.workload and target.nucleus in (None, case.nucleus)
            plain = case[3:] == ("f32", "warm", backend) and against_rivals(case, result)
            if rows is None:
                wanted = case.vocab == USUAL_SIZE
            else:
                wanted = case.rows.partition(":")[0] == rows
            if kind and plain and wanted:
                yield target, case


def _bold_if_missed(text: str, verdict: Verdict) -> str:
    return f"**{text}**" if verdict.missed else text


def _over_floor(run: Run, case: Case) -> str:
    if case not in run.results:
        return ""
    verdict = against_floor(case, run.results[case])
    return _bold_if_missed(f"{number(verdict.ratio)} {verdict.of}", verdict)


def _rivals(rivals: list[Verdict]) -> str:
    return ", ".join(
        _bold_if_missed(f"{number(r.ratio)}× {_NAMES.get(r.of, r.of)}", r) for r in rivals
    )


def _headline(run: Run, *titles: str) -> str:
    rows = []
    for target, case in _usual(run):
        result = run.results[case]
        peers = [rival for rival in against_rivals(case, result) if rival.of != "baseline"]
        if f"{case.workload}/{case.rows}" in titles:
            llama = [number(rival.ratio) for rival in peers if rival.of == "llama.cpp"]
            rows.append([target.title, number(result.median), _rivals(peers[:1]), "".join(llama)])
    cpu = "{cpu} ({cpu_family}/{cpu_model})".format_map(defaultdict(str, run.context))
    headings = ("step", "µs", "times the fastest peer", "times llama.cpp")
    return f"{table(headings, rows)}\n\n{run.best_backend} backend; {cpu}"


def _floors(run: Run) -> str:
    headings = ("step", "µs", "p99", "warm", "cold", "target")
    rows = [
        [
            *(target.title, number(run.results[case].median), number(run.results[case].p99)),
            *(_over_floor(run, case), _over_floor(run, case._replace(cache="cold"))),
            f"{against_floor(case, run.results[case]).limit:g}",
        ]
        for target, case in _usual(run)
    ]
    return table(headings, rows)


def _peers(run: Run) -> str:
    rows = [[t.title, _rivals(against_rivals(c, run.results[c]))] for t, c in _usual(run)]
    return table(("step", "times faster than each peer, the fastest first"), rows)


def _real(run: Run, *models: str) -> str:
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for model in models:
        for target, case in _usual(run, model):
            median = number(run.results[case].median)
            cells[target.title][model] = f"{median} µs, {_over_floor(run, case)}"
    rows = [[title, *(row.get(model, "") for model in models)] for title, row in cells.items()]
    return table(("step", *models), rows)


def _cases(run: Run, *patterns: str) -> str:
    """The cases whose names match, with what each is held against."""
    pairs: dict[Case, list[str]] = defaultdict(list)
    for case, verdict in verdicts(run):
        if not verdict.at_least and verdict.of not in ("R", "E"):
            text = f"{number(verdict.ratio)} of {verdict.of} (at most {verdict.limit:g})"
            pairs[case].append(_bold_if_missed(text, verdict))
    rows = [
        [f"`{c.workload}`", number(r.median), _rivals(against_rivals(c, r)), ", ".join(pairs[c])]
        for pattern in patterns
        for c, r in run.results.items()
        if fnmatch(str(c), pattern)
    ]
    return table(("workload", "µs", "times faster than", "time"), rows)


def _misses(run: Run) -> str:
    """A line for each workload and measure, with the miss that is furthest from its target."""
    groups: dict[tuple[str, str], list[tuple[float, Case, Verdict]]] = defaultdict(list)
    every = verdicts(run)
    for case, verdict in every:
        if verdict.missed and verdict.limit:
            excess = max(verdict.ratio / verdict.limit, verdict.limit / verdict.ratio)
            measure = "its floor" if verdict.of in ("R", "E") else verdict.of.partition(",")[0]
            groups[measure, case.workload].append((excess, case, verdict))
    rows = []
    for (measure, _), found in sorted(groups.items()):
        _, case, worst = max(found)
        rows.append(
            [measure, str(len(found)), f"`{case}`", number(worst.ratio), f"{worst.limit:g}"]
        )
    missed = sum(map(len, groups.values()))
    headings = ("against", "misses", "the worst", "ratio", "target")
    return (
        f"{len(every) - missed:,} targets are met and {missed} missed.\n\n{table(headings, rows)}"
    )


_WRITERS: dict[str, Callable[..., str]] = {
    "facts": lambda run: "; ".join(f"{k} {run.context[k]}" for k in FACTS[1:] if k in run.context),
    **{f.__name__[1:]: f for f in (_headline, _floors, _peers, _real, _cases, _misses)},
}


def _chosen(files: str, *arguments: str) -> str:
    texts = (file.read_text(encoding="utf-8") for file in sorted(_RESULTS.glob(files)))
    rows = [row for text in texts for row in csv.DictReader(text.splitlines())]
    for column, values in (it.split("=") for it in arguments if "=" in it):
        rows = [row for row in rows if row.get(column, "") in values.split("|")]
    columns = [it for it in arguments if "=" not in it]
    if not rows or not all(any(it.partition("/")[0] in row for row in rows) for it in columns):
        raise shell.DevError(f"{files} lacks the rows or a column of: {shlex.join(arguments)}")
    return results.show(rows, columns)


def written(page: str) -> str:
    """The page, with each of its tables as the results give it."""
    runs = {file.name: load(file) for file in _RESULTS.glob("*.json")}

    def block(found: re.Match[str]) -> str:
        file, name, *arguments = shlex.split(found[2])
        if file in runs:
            text = _WRITERS[name](runs[file], *arguments)
        else:
            text = _chosen(file, name, *arguments)
        return f"{found[1]}{text}\n{found[3]}"

    return _BLOCK.sub(block, page)


def main(argv: list[str]) -> int:
    argparse.ArgumentParser(prog="./dev figures", description=__doc__).parse_args(argv)
    for page in PAGES:
        page.write_text(written(page.read_text(encoding="utf-8")), encoding="utf-8")
    return 0
