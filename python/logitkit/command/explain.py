"""Show what each sampling setting does to the likeliest tokens.

Each column is a ban, a penalty or a filter, in the order that they run, and each cell is a token's
probability and rank after it. The stop tokens are always shown, to tell why a text does not end.

  logitkit explain 2.0 1.4 0.9 0.3 -0.5 --output-ids 0,1,0 --repetition-penalty 2 --top-p 0.7
"""

import argparse
import dataclasses
import textwrap
from pathlib import Path
from typing import Any

from .. import Trace
from . import plot, settings, step, values
from .text import keywords, label, percent, table, terminal_width, wrapped

USAGE = step.USAGE

_YIELDED = "bans_yield lifted the history's bans, because they left no token"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = "show the N likeliest tokens before the settings, and after them (default 10)"
    add("--top", type=values.count(1000), default=10, metavar="N", help=about)
    add("--follow", type=values.ids, default=[], metavar="IDS", help="show these tokens too")
    about = 'show the token with this text, such as " the"; may be repeated'
    add("--follow-text", action="append", default=[], metavar="TEXT", help=about)
    add("--plot", type=Path, metavar="FILE", help="plot before and after: .png, .svg or .pdf")
    step.add_arguments(parser)


def _trace(given: step.Step, top: int, follow: list[int]) -> Trace:
    """The survivors matter too: a penalty may lift a token from far down the raw row."""
    sampler, logits = given.sampler, given.logits
    before = [token.id for token in sampler.trace(logits, top_n=top).tokens]
    after = sampler.survivors(logits, limit=top)[0].tolist()
    step.check_ids("--follow", follow, sampler.vocab)
    everything = range(sampler.vocab) if sampler.vocab <= top else ()
    return sampler.trace(logits, ids=list({*before, *after, *follow, *everything}))


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.plot:
        plot.check(arguments.plot)
    given = step.read(arguments)
    stops = [token for token in given.stop_tokens if 0 <= token < given.sampler.vocab]
    follow = [*arguments.follow, *map(given.token_of, arguments.follow_text), *stops]
    trace = _trace(given, arguments.top, follow)
    last = given.sampler.vocab + 1
    tokens = sorted(trace.tokens, key=lambda token: (token.after["raw"].rank or last, token.id))
    result = {
        "settings": settings.shown(given.sampler),
        "bans_yielded": trace.bans_yielded,
        "phases": [dataclasses.asdict(phase) for phase in trace.phases],
        "tokens": [
            {"id": token.id, "text": given.text_of(token.id), **dataclasses.asdict(token)}
            for token in tokens
        ],
    }
    if arguments.plot:
        plot.draw(result, arguments.plot)
    return result


def show(result: dict[str, Any]) -> str:
    settings = "\n".join(wrapped(keywords(result["settings"]), terminal_width()))
    yielded = _YIELDED if result["bans_yielded"] else ""
    blocks = [settings, _table(result), yielded, _reasons(result["tokens"])]
    return "\n\n".join(filter(None, blocks))


def _table(result: dict[str, Any]) -> str:
    phases, tokens = result["phases"], result["tokens"]
    named = any(token["text"] is not None for token in tokens)

    def row(name: str, token_id: str, cells: list[str]) -> list[str]:
        return [name, token_id, *cells] if named else [name, *cells]

    # A long name takes several lines, so that more columns fit.
    names = [_heading(phase["name"]) for phase in phases]
    depth = max(map(len, names))
    lines = zip(*([""] * (depth - len(name)) + name for name in names), strict=True)
    rows = [row("", "", list(line)) for line in lines]
    rows[-1] = row("token", "id", rows[-1][-len(phases) :])

    columns = [_column(phase["name"], tokens) for phase in phases]
    for token, cells in zip(tokens, zip(*columns, strict=True), strict=True):
        rows.append(row(label(token), str(token["id"]), list(cells)))
    rows.append([])
    rows.append(row("survivors", "", [str(phase["survivors"]) for phase in phases]))
    rows.append(row("kept", "", [percent(phase["kept"]) for phase in phases]))
    rows.append(row("entropy", "", [f"{abs(phase['entropy']):.2f}" for phase in phases]))
    return table(rows, left=(0,))


def _heading(name: str) -> list[str]:
    lines = textwrap.wrap(name.replace("_", "_ "), 12, break_long_words=False)
    return [line.replace(" ", "") for line in lines]


def _column(phase: str, tokens: list[dict[str, Any]]) -> list[str]:
    cells = [token["after"][phase] for token in tokens]
    digits = max((len(str(cell["rank"])) for cell in cells), default=0)
    return [
        f"{percent(cell['prob'])} {'#' + str(cell['rank']):>{digits + 1}}"
        if cell["rank"]
        else ("dropped" if token["dropped_by"] == phase else ".")
        for token, cell in zip(tokens, cells, strict=True)
    ]


def _reasons(tokens: list[dict[str, Any]]) -> str:
    """Tokens with the same reason share a line."""
    by_reason: dict[str, list[str]] = {}
    for token in tokens:
        if token["reason"]:
            by_reason.setdefault(token["reason"], []).append(label(token))
    return "\n".join(f"{', '.join(labels)}: {reason}" for reason, labels in by_reason.items())
