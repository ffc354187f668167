"""Run the long checks: limits, soak, other builds, coverage, planted faults, fuzzing."""

from . import in_turn, parts


def main(argv: list[str]) -> int:
    parser = parts.Parser("harden", __doc__, "tools.dev.hardening")
    parser.add_argument(
        "--skip", action="append", default=[], metavar="PART", help="leave this one out"
    )
    arguments = parser.parse_args(argv)
    chosen = parser.chosen(arguments.parts)
    for name in parser.chosen(arguments.skip) if arguments.skip else ():
        chosen.pop(name, None)
    if not chosen:
        parser.error("no part is left")
    return in_turn.run(chosen)
