"""Compare with the real peers, which it installs: transformers, llama.cpp and others."""

import os

from . import in_turn, llama, parts


def main(argv: list[str]) -> int:
    parser = parts.Parser("conform", __doc__, "tools.dev.conformance")
    llama.add_option(parser)
    arguments = parser.parse_args(argv)
    chosen = parser.chosen(arguments.parts)
    if arguments.llama:
        os.environ["LOGITKIT_LLAMA"] = str(llama.prefix(arguments.llama))
    return in_turn.run(chosen)
