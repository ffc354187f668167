"""Estimate the cycles per token of NEON's scan and weight loops, with llvm-mca."""

import argparse
import re

from . import apt, shell
from .paths import BUILD

_CPUS = ("neoverse-n1", "neoverse-v2", "apple-m4")
_ITERATIONS = 200

# An innermost loop: a label, then no other, then a branch back to it.
_LOOP = re.compile(r"^(\.L\d+):\n((?:\t.*\n)*?\tb\w+\t\1\n)", re.MULTILINE)

# What to report, its function, how to tell it from that function's other loops, and how many
# times it loads each token.
_LOOPS = (("scan, float32", "scan_f32", "fmaxp", 1), ("weights", "weigh", "shl", 2))


def _floats_loaded(loop: str) -> int:
    return 4 * (loop.count("\tldr\tq") + 2 * loop.count("\tldp\tq"))


def _main_loop(assembly: str, function: str, instruction: str) -> str:
    body = assembly.partition(f"\n{function}:\n")[2].partition("\t.size")[0]
    loops = [match[0] for match in _LOOP.finditer(body) if instruction in match[2]]
    if not loops:
        raise shell.DevError(f"this compiler left no such loop in {function}")
    return max(loops, key=_floats_loaded)


def _cycles_per_float_loaded(loop: str, cpu: str) -> float:
    source = BUILD / "loop.s"
    source.write_text(loop)
    flags = ("-mtriple=aarch64", f"-mcpu={cpu}", f"-iterations={_ITERATIONS}")
    report = shell.output(["llvm-mca-19", *flags, source])
    cycles = int(report.partition("Total Cycles:")[2].split()[0])
    return cycles / _ITERATIONS / _floats_loaded(loop)


def main(argv: list[str]) -> int:
    argparse.ArgumentParser(prog="./dev cycles", description=__doc__).parse_args(argv)
    apt.install("gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "llvm-19")
    BUILD.mkdir(exist_ok=True)
    flags = ("-std=c11", "-O3", "-ffp-contract=off", "-Iinclude", "-Isrc", "-S", "-o", "-")
    assembly = shell.output(["aarch64-linux-gnu-gcc", *flags, "bench/steps/neon_loops.c"])
    print("| loop |", " | ".join(_CPUS), "|")
    print("|---" * (1 + len(_CPUS)) + "|")
    for title, function, instruction, loads in _LOOPS:
        loop = _main_loop(assembly, function, instruction)
        estimates = (f"{loads * _cycles_per_float_loaded(loop, cpu):.2f}" for cpu in _CPUS)
        print(f"| {title} |", " | ".join(estimates), "|")
    return 0
