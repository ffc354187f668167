"""Rewrite the peers' results in tests/conformance/recorded/, which ./dev test replays."""

import argparse

from tools.dev import peers, shell


def main(argv: list[str]) -> int:
    argparse.ArgumentParser(prog="./dev record-peers", description=__doc__).parse_args(argv)
    for peer in peers.SAMPLERS:
        shell.run([peers.python_for(peer), "-m", "tests.conformance.record", peer, peers.library()])
    return 0
