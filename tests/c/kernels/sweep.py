"""Measure the errors of the library's exps and logs on every float (a few minutes)."""

import argparse
from concurrent.futures import ThreadPoolExecutor

from tools.dev import apt, meson, shell


def main(argv: list[str]) -> int:
    epilog = "LOGITKIT_BACKEND chooses the backend."
    argparse.ArgumentParser(prog="./dev sweep", description=__doc__, epilog=epilog).parse_args(argv)
    apt.install(*meson.TEST_PACKAGES)
    program = meson.NATIVE.make("tests/c/kernels/sweep")

    def sweep(share: int) -> list[list[str]]:
        printed = shell.output([program, str(share), str(shell.CORES)])
        return [line.split("\t") for line in printed.splitlines()]

    shell.say(f"Sweeping on {shell.CORES} cores")
    with ThreadPoolExecutor(shell.CORES) as pool:
        shares = list(pool.map(sweep, range(shell.CORES)))
    within = all(shares)  # a share that printed nothing measured nothing
    for results in zip(*shares, strict=True):
        name, error, where, bound, unit = max(results, key=lambda result: float(result[1]))
        holds = float(error) <= float(bound)
        verdict = "within" if holds else "ABOVE"
        print(f"{name:24}{float(error):7.4f} {unit} at {where}, {verdict} the bound of {bound}")
        within &= holds
    return 0 if within else 1
