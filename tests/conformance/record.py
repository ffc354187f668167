"""Save a peer's results on short rows, for replay.c to check without the peer.

Only cases with no difference are saved, so that the replay needs no judge.
"""

import ctypes
import itertools
from pathlib import Path

import numpy as np

from . import cases
from .samplers import argument_parser, load_peer, make_case

FOLDER = Path(__file__).parent / "recorded"
_BYTES = 135_000  # for each peer
_LONGEST_ROW = 80
_LONGEST_HISTORY = 100


def _counted(items):
    items = list(items)
    return " ".join(map(str, [len(items), *items]))


def _list_line(name, items):
    if name == "bias":
        return "bias " + _counted(f"{token} {bias}" for token, bias in items.items())
    if name == "sequence_bias":
        return f"{name} " + _counted(f"{_counted(tokens)} {bias}" for tokens, bias in items.items())
    return f"{name} {_counted(map(_counted, items) if isinstance(items[0], list) else items)}"


def _lines(seed, judge):
    case, edited = judge.case, judge.edited.logits
    yield f"case {seed} {case.preset}"
    yield "row " + _counted(case.row)
    yield from (f"set {name} {value}" for name, value in case.params.items())
    yield from (_list_line(name, items) for name, items in case.lists.items())
    yield "prompt " + _counted(case.prompt)
    yield "output " + _counted(case.output)
    if case.mu is not None:
        yield f"mu {case.mu}"
    yield "edited " + _counted(f"{i} {edited[i]!s}" for i in np.flatnonzero(edited != case.row))
    yield "kept " + _counted(f"{i} {judge.probs[i]:.6g}" for i in np.flatnonzero(judge.final.kept))


def main():
    arguments = argument_parser(__doc__).parse_args()
    library, peer = ctypes.CDLL(arguments.library), load_peer(arguments.peer)
    real, texts = cases.real_rows(), []
    for seed in itertools.count():
        _, judge = make_case(library, peer, real, seed, _LONGEST_ROW)
        judge.run()
        is_plain = len(judge.case.history) <= _LONGEST_HISTORY and judge.case.bitmask is None
        if judge.causes or not judge.final.kept.any() or not is_plain:
            continue
        texts.append("\n".join(_lines(seed, judge)) + "\n")
        if sum(map(len, texts)) > _BYTES:
            break
    header = f"# Results of {peer.version}. Written by ./dev record-peers.\ncases {len(texts)}\n"
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{arguments.peer}.txt").write_text("\n".join([header, *texts]))
    print(f"{peer.version}: {len(texts)} cases")


if __name__ == "__main__":
    main()
