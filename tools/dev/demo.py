"""Sample from real GPT-2 rows, and time this CPU's backend beside the scalar one."""

import argparse

from . import meson, shell, venvs
from .paths import ROOT


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument(
        "--remake-rows",
        action="store_true",
        help="first compute the rows again, which installs PyTorch and downloads GPT-2",
    )
    if parser.parse_args(argv).remake_rows:
        shell.run([venvs.peers("numpy", "torch", "transformers"), "tools/demo_rows.py"])
    shell.say("Building in build/demo")
    options = {"examples": "true", "sleef": "disabled"}  # sampling needs only libm
    shell.run([meson.Build("demo", options).make("examples/demo"), ROOT / "examples/data/gpt2.bin"])
    return 0
