"""Rewrite the peers' results in tests/conform/recorded/, which ./dev test replays."""

import argparse

from . import shell
from .conformance import library
from .conformance.peers import python_for
from .conformance.samplers import PEERS


def main(argv: list[str]) -> int:
    argparse.ArgumentParser(prog="./dev record-peers", description=__doc__).parse_args(argv)
    for peer in PEERS:
        shell.run([python_for(peer), "-m", "tests.conform.record", peer, library()])
    return 0
