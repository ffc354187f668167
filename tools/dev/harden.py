"""Run the long checks: limits, soak, other builds, coverage, planted faults, fuzzing."""

import argparse

from . import cli, in_turn


def main(argv: list[str]) -> int:
    parts = cli.modules_with("check", "tools.dev.hardening")
    parser = argparse.ArgumentParser(
        prog="./dev harden",
        description=__doc__,
        epilog=f"parts:\n{cli.listing(parts)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="the default is all")
    parser.add_argument(
        "--skip", action="append", default=[], metavar="PART", help="leave this one out"
    )
    arguments = parser.parse_args(argv)
    if unknown := [name for name in arguments.parts + arguments.skip if name not in parts]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(parts)}")
    chosen = [name for name in arguments.parts or parts if name not in arguments.skip]
    if not chosen:
        parser.error("no part is left")
    return in_turn.run({name: parts[name] for name in chosen})
