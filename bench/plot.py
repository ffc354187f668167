"""python -m bench.plot RUN.json FOLDER: draws a benchmark run."""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, NullLocator

from tools.dev.bench_cases import BEST_FIRST, SIZES, USUAL_SIZE, Case, Run, load
from tools.dev.bench_plan import PLOTTED
from tools.dev.bench_targets import TARGETS, against_floor, against_rivals

# Okabe and Ito's colours, which stay apart for colour-blind readers.
STYLES: dict[str, dict[str, Any]] = {
    "logitkit avx512": {"color": "#003B5C", "marker": "o", "linewidth": 2.5},
    "logitkit avx2": {"color": "#0072B2", "marker": "o", "linewidth": 2.5},
    "logitkit neon": {"color": "#0072B2", "marker": "o", "linewidth": 2.5},
    "logitkit portable": {"color": "#2B93CE", "marker": "o"},
    "logitkit scalar": {"color": "#56B4E9", "marker": "o"},
    "baseline": {"color": "#009E73", "marker": "v"},
    "llama.cpp": {"color": "#D55E00", "marker": "s"},
    "vllm": {"color": "#999999", "marker": "P"},
    "highway": {"color": "#882255", "marker": "X"},
    "transformers": {"color": "#E69F00", "marker": "^"},
    "torch": {"color": "#CC79A7", "marker": "D"},
    "floor R": {"color": "black", "linestyle": ":"},
    "floor E": {"color": "black", "linestyle": "--"},
}


def _lines(run: Run, workload: str, rows: str) -> dict[str, dict[int, float]]:
    """Microseconds by vocabulary size, for each backend, peer and floor."""
    lines: dict[str, dict[int, float]] = defaultdict(dict)
    for backend in BEST_FIRST:
        for vocab in SIZES:
            case = Case(workload, rows, vocab, backend=backend)
            if result := run.results.get(case):
                lines[f"logitkit {backend}"][vocab] = result.median
            if result and backend == run.best_backend:
                floor = against_floor(case, result).of
                lines[f"floor {floor}"][vocab] = result.others[floor]
                for name in result.others.keys() & STYLES.keys():
                    lines[name][vocab] = result.others[name]
    return lines


def _log_axis(axis: Any) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 3)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())


def time_by_vocabulary(run: Run) -> Figure | None:
    panels = {pair: lines for pair in PLOTTED if (lines := _lines(run, *pair))}
    if not panels:
        return None
    columns = min(3, len(panels))
    height = -(-len(panels) // columns)
    figure = Figure((max(8, 4 * columns), 3.4 * height + 0.8), layout="constrained")
    handles = {}
    for index, ((workload, rows), lines) in enumerate(panels.items()):
        axes = figure.add_subplot(height, columns, index + 1, xscale="log", yscale="log")
        for name, points in lines.items():
            [handles[name]] = axes.plot(*zip(*points.items(), strict=True), ms=4, **STYLES[name])
        axes.set(title=f"{workload}, {rows} rows", xlabel="vocabulary", ylabel="median µs")
        ticks = (SIZES[0], SIZES[1], USUAL_SIZE, SIZES[-1])
        axes.set_xticks(ticks, [f"{vocab:,}" for vocab in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        _log_axis(axes.yaxis)
        axes.grid(alpha=0.25)
    names = [name for name in STYLES if name in handles]
    figure.legend([handles[name] for name in names], names, loc="outside lower center", ncols=8)
    figure.suptitle(f"One thread, float32, warm, on {run.context.get('cpu', 'this CPU')}")
    return figure


def speedups(run: Run) -> Figure | None:
    bars = {}
    for target in TARGETS:
        for case, result in run.results.items():
            usual = Case(target.workload, target.nucleus or case.rows, backend=run.best_backend)
            if case == usual and (rivals := against_rivals(case, result)):
                bars[f"{target.title}, against {rivals[0].of}"] = rivals[0].ratio
    if not bars:
        return None
    figure = Figure((9, 1.5 + 0.3 * len(bars)), layout="constrained")
    axes = figure.add_subplot(xscale="log")
    ratios = list(bars.values())
    axes.barh(list(bars), [ratio - 1 for ratio in ratios], left=1, color="#56B4E9")
    for place, ratio in enumerate(ratios):
        axes.text(1.1 * ratio, place, f"{ratio:.1f}×", va="center")
    axes.set(xlabel="times faster than the fastest peer", ylim=(len(bars) - 0.4, -0.6))
    axes.set_xlim(min(1, *ratios), 3 * max(ratios))
    axes.set_title(f"{run.best_backend}, V = {USUAL_SIZE:,}, float32, warm")
    _log_axis(axes.xaxis)
    return figure


def main(report: Path, folder: Path) -> None:
    run = load(report)
    for name, draw in (("time-by-vocabulary", time_by_vocabulary), ("speedups", speedups)):
        path = folder / f"{name}.png"
        path.unlink(missing_ok=True)
        if figure := draw(run):
            figure.savefig(path, dpi=110)
            print(f"Wrote {path}", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
