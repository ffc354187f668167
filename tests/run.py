"""The commands that are pytest on a folder of tests/suites/, where each file is a part."""

import argparse
import pydoc

from . import cli, llama, shell, venvs
from .paths import ROOT

_FOLDER = ROOT / "tests" / "suites"


def run(command: str, description: str, argv: list[str]) -> int:
    files = {file.stem.replace("_", "-"): file for file in sorted(_FOLDER.glob(f"{command}/*.py"))}
    summaries = {name: pydoc.synopsis(str(file)) for name, file in files.items()}
    parser = argparse.ArgumentParser(
        prog=f"./dev {command}",
        description=description,
        epilog=f"parts:\n{cli.listing(summaries)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="the default is all")
    parser.add_argument("--skip", action="append", default=[], metavar="PART", help="leave it out")
    parser.add_argument("-v", "--verbose", action="store_true", help="list passed tests too")
    llama.add_option(parser)
    args = parser.parse_args(argv)
    if unknown := [name for name in (*args.parts, *args.skip) if name not in files]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(files)}")
    chosen = [files[name] for name in args.parts or files if name not in args.skip]
    if not chosen:
        parser.error("no part is left")

    # A second part keeps the cores busy while the first configures or waits for its last program.
    # The long suites print figures as they go, and some of those are times.
    side_by_side = ["-n2", "--dist=loadfile", "--no-loadscope-reorder"]
    flags = side_by_side if command == "test" else ["--capture=no"]
    flags.append("-v" if args.verbose else "-q")
    env = {"LOGITKIT_LLAMA": str(llama.prefix(args.llama))} if args.llama else {}
    pytest: shell.Command = [venvs.checkers(), "-m", "pytest", *flags, *chosen]
    return shell.attempt(pytest, env=env, capture=False).returncode
