"""The picture for `explain --plot`, for the optional extra `plot`."""

import warnings
from pathlib import Path
from typing import Any

from .. import ArgumentError
from .model import optional
from .text import keywords, label, percent, wrapped

_FORMATS = (".png", ".svg", ".pdf")
_MOST_TOKENS = 100


def check(path: Path) -> None:
    """Fails before a model has been loaded for nothing."""
    if path.suffix.lower() not in _FORMATS:
        raise ArgumentError(f"--plot needs a name that ends in {', '.join(_FORMATS)}, not {path}")
    optional("matplotlib", "plot")


def draw(result: dict[str, Any], path: Path) -> None:
    tokens, phases = result["tokens"], result["phases"]
    if len(tokens) > _MOST_TOKENS:
        raise ArgumentError(f"--plot draws {_MOST_TOKENS} tokens at most; lower --top")
    # A token's text is never a formula. In an SVG it stays text, in the reader's fonts.
    style = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}
    with optional("matplotlib", "plot").rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        size = (8, 1.6 + 0.42 * len(tokens))
        figure = optional("matplotlib.figure", "plot").Figure(size, layout="constrained")
        axes = figure.subplots()
        _bars(axes, tokens, phases[0], -0.2, "before", "#9aa5b1")
        _bars(axes, tokens, phases[-1], 0.2, "after", "#1f6fb2")
        axes.set_yticks(range(len(tokens)), [_drawable(label(token), path) for token in tokens])
        axes.set_ylim(len(tokens) - 0.4, -0.6)
        axes.margins(x=0.12)
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        axes.set_xlabel("probability")
        axes.set_title("\n".join(wrapped(keywords(result["settings"]), 80)), fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="best", frameon=False)
        figure.savefig(path, dpi=150)


def _drawable(text: str, path: Path) -> str:
    """Spells out the characters that the font would draw as empty boxes."""
    fonts = optional("matplotlib.font_manager", "plot")
    known = fonts.get_font(fonts.findfont(fonts.FontProperties())).get_charmap()
    if path.suffix.lower() != ".svg":
        text = "".join(each if ord(each) in known else ascii(each)[1:-1] for each in text)
    return text if len(text) <= 32 else text[:29] + "..."


def _bars(
    axes: Any,
    tokens: list[dict[str, Any]],
    phase: dict[str, Any],
    offset: float,
    name: str,
    colour: str,
) -> None:
    cells = [token["after"][phase["name"]] for token in tokens]
    count = f"{phase['survivors']:,} token{'s' * (phase['survivors'] != 1)}"
    places = [place + offset for place in range(len(tokens))]
    probs = [cell["prob"] for cell in cells]
    bars = axes.barh(places, probs, 0.4, color=colour, label=f"{name}: {count}")
    notes = [
        percent(cell["prob"]) if cell["rank"] else _fate(token["dropped_by"])
        for token, cell in zip(tokens, cells, strict=True)
    ]
    axes.bar_label(bars, notes, padding=3, fontsize=8)


def _fate(dropped_by: str | None) -> str:
    return "banned" if dropped_by in ("raw", None) else f"dropped by {dropped_by}"
