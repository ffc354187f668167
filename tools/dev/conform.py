"""Compare with the real peers, which it installs: transformers, llama.cpp and others."""

import argparse
import os

from . import cli, in_turn, llama


def main(argv: list[str]) -> int:
    parts = cli.modules_with("check", "tools.dev.conformance")
    parser = argparse.ArgumentParser(
        prog="./dev conform",
        description=__doc__,
        epilog=f"parts:\n{cli.listing(parts)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="the default is all")
    llama.add_option(parser)
    arguments = parser.parse_args(argv)
    if unknown := [name for name in arguments.parts if name not in parts]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(parts)}")
    if arguments.llama:
        os.environ["LOGITKIT_LLAMA"] = str(llama.prefix(arguments.llama))

    return in_turn.run({name: parts[name] for name in arguments.parts or parts})
