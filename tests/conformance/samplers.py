"""Compare the single-row step with one peer's, on seeded cases."""

import argparse
import ctypes
import sys
from collections import Counter

from tools.dev.paths import ROOT
from tools.dev.peers import SAMPLERS

from . import cases
from .judge import ROUNDING, TIE, Judge, UnexplainedError

UNEXPLAINED = "UNEXPLAINED"
_FAILURES_SHOWN = 10


def load_peer(name):
    """Imports one peer only, since each brings its own OpenMP runtime."""
    if name == "transformers":
        from .peer_transformers import Transformers

        return Transformers()
    if name == "vllm":
        from .peer_vllm import Vllm

        return Vllm()
    from .peer_llama import Llama

    return Llama()


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("peer", choices=SAMPLERS)
    parser.add_argument("library", help="the path of liblogitkit.so")
    return parser


def make_case(library, peer, real, seed, longest=None):
    """The kind of a case's row, and its judge."""
    maker = cases.Maker(peer.preset, real, seed, longest)
    peer.choose_settings(maker)
    return maker.kind, Judge(library, peer.open(maker.case), maker.case)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--cases", type=int, default=12_000)
    parser.add_argument("--first", type=int, default=0, help="the first case's seed")
    arguments = parser.parse_args()
    library, peer, real = (
        ctypes.CDLL(arguments.library),
        load_peer(arguments.peer),
        cases.real_rows(),
    )

    kinds, stages, causes, failures = Counter(), Counter(), Counter(), []
    for seed in range(arguments.first, arguments.first + arguments.cases):
        kind, judge = make_case(library, peer, real, seed)
        try:
            judge.run()
        except UnexplainedError as error:
            judge.causes.append(UNEXPLAINED)
            failures.append(f"--first {seed} --cases 1: {error}; {judge.case.params}")
        kinds[kind] += 1
        stages.update(judge.stages)
        causes.update(set(judge.causes) or ["no difference"])

    page = (ROOT / "docs/reference/requests.md").read_text()
    listed = set(causes) - {"no difference", TIE, ROUNDING, UNEXPLAINED}
    failures += [
        f"docs/reference/requests.md omits {cause!r}" for cause in listed if cause not in page
    ]
    print(f"{peer.version}, {arguments.cases} cases: {_counts(kinds)}")
    print(f"stages: {_counts(stages)}")
    causes.setdefault(UNEXPLAINED, 0)
    for cause, count in causes.most_common():
        print(f"{count:7}  {cause}")
    for failure in failures[:_FAILURES_SHOWN]:
        print(failure)
    return int(bool(failures))


def _counts(counter):
    return ", ".join(f"{count} {name}" for name, count in counter.most_common())


if __name__ == "__main__":
    sys.exit(main())
