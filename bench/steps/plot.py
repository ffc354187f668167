"""python -m bench.steps.plot RESULTS.csv PICTURE.png: a step's time against the vocabulary."""

import sys
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

from tools.dev import results

_PANELS = {
    ("chat", "medium"): "Chat settings",
    ("top_p", "medium"): "Top-p 0.9, keeping tens of tokens",
    ("top_p", "broad"): "Top-p 0.9, keeping thousands",
}
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_STYLES = {
    "transformers": ("#E69F00", "^-"),
    "llama.cpp": ("#D55E00", "s-"),
    "vLLM": ("#CC79A7", "D-"),
    "plain C": ("#009E73", "v-"),
    "logitkit": ("#0072B2", "o-"),
    "R": ("black", ":"),
}


def main(source: Path, picture: Path) -> None:
    figure = Figure((11, 4), layout="constrained")
    panels = figure.subplots(1, len(_PANELS), sharey=True)
    for axes, (case, title) in zip(panels, _PANELS.items(), strict=True):
        lines: dict[str, dict[int, float]] = defaultdict(dict)
        for row in results.read(source):
            if (row["workload"], row["rows"]) == case:
                lines["logitkit"][int(row["vocabulary"])] = float(row["µs"])
                lines[row["against"]][int(row["vocabulary"])] = float(row["its µs"])
        for name, (colour, style) in _STYLES.items():
            label = "one read of the logits" if name == "R" else name
            axes.loglog(list(lines[name]), lines[name].values(), style, color=colour, label=label)
        axes.set(title=title, xlabel="tokens in the vocabulary")
        axes.set_xticks(list(lines["R"]), [f"{size:,}" for size in lines["R"]])
        axes.set_xticks([], minor=True)
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.grid(alpha=0.25)
    panels[0].set_ylabel("µs for one token")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
