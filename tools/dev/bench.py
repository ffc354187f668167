"""Time the library beside its floors and peers, and hold each ratio against its target.

With no workload and no choice of cases it runs the whole suite. Flags that start with
--benchmark_ go to Google Benchmark. docs/benchmarks.md has the method.

  ./dev bench chat 'lk_top_*' --sizes 32000,262144 --types f32,bf16
  ./dev bench --peers --quick
"""

import argparse
import fnmatch
import os
from pathlib import Path

from . import apt, bench_plan, llama, meson, rows, shell, venvs, vllm
from .bench_cases import USUAL_SIZE, load, summarise
from .bench_plan import Catalogue, Plan
from .bench_report import markdown, table
from .paths import BUILD

PACKAGES = (*apt.LIBRARY, "g++", "libbenchmark-dev", "libhwloc-dev")
_PEERS = ("numpy", "torch", "transformers", "xgrammar", "matplotlib")
_HIGHWAY = "1.4.0"
_ENOUGH_MODELS = 4


def build() -> Path:
    """The benchmark program."""
    return meson.Build("bench", {"bench": "true"}).make("bench/logitkit-bench")


def _peers_command(llama_folder: Path | None) -> list[str | Path]:
    python = venvs.peers(*_PEERS)
    vllm.install()
    named = llama_folder or "LOGITKIT_LLAMA" in os.environ
    prefix = llama.prefix(llama_folder) if named else llama.native()
    highway = venvs.conda("highway", f"libhwy={_HIGHWAY}") / "lib/pkgconfig"
    options = {"bench": "true", "bench_llama": str(prefix), "pkg_config_path": str(highway)}
    library = meson.Build("bench-peers", options).make("bench/liblogitkit-bench-peers.so")
    versions = (
        f"llama.cpp={llama.version(prefix).replace(',', '')},vllm={vllm.VERSION},highway={_HIGHWAY}"
    )
    return [python, "-m", "bench.peers", library, f"--benchmark_context={versions}"]


def _words(text: str) -> list[str]:
    return text.split(",")


def _integers(text: str) -> list[int]:
    return [int(word) for word in _words(text)]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("workloads", nargs="*", help="names or shell patterns (default: those with targets)")
    add("--list", action="store_true", help="list the workloads")
    add("--rows", type=_words, help="kinds or models, or: usual, ordinary, hostile, real")
    add("--sizes", type=_integers, help=f"vocabulary sizes (default: {USUAL_SIZE})")
    add("--types", type=_words, help="f32 (the default), f16, bf16")
    add("--caches", type=_words, help="warm (the default), cold")
    add("--backends", type=_words, help="(default: the best)")
    add("--peers", action="store_true", help="install and time the peers too, and draw plots")
    add("--quick", action="store_true", help="a suite of under a minute")
    add("--out", type=Path, default=BUILD / "results", help="the folder for JSON, table and plots")
    llama.add_option(parser)
    return parser


def _plan(args: argparse.Namespace, catalogue: Catalogue) -> tuple[Plan, float]:
    """The cases, and the least seconds of timed calls for each."""
    asked = {"rows": args.rows, "sizes": args.sizes, "dtype": args.types}
    asked |= {"cache": args.caches, "backend": args.backends}
    axes = {name: values for name, values in asked.items() if values}
    if not axes and not args.workloads:
        if args.quick:
            return bench_plan.quick(catalogue), 0.003
        return bench_plan.suite(catalogue, full=args.peers), 0.004

    cases = [] if args.workloads else catalogue.targeted()
    for pattern in args.workloads:
        names = fnmatch.filter(catalogue.usual_rows, pattern)
        if not names:
            raise shell.DevError(f"no workload matches {pattern!r}: see ./dev bench --list")
        cases += [case for name in names for case in catalogue.usual(name)]
    return bench_plan.chosen(cases, **axes), 0.003 if args.quick else 0.015


def main(argv: list[str]) -> int:
    flags = [word for word in argv if word.startswith("--benchmark_")]
    args = _parser().parse_intermixed_args([word for word in argv if word not in flags])
    given = {name: value for name, _, value in (flag.partition("=") for flag in flags)}

    apt.install(*PACKAGES)
    program = build()
    catalogue = Catalogue.parse(shell.output([program, "--list"]))
    if args.list:
        listed = [[w, kind, catalogue.settings[w]] for w, kind in catalogue.usual_rows.items()]
        print(table(("workload", "usual rows", "settings"), listed))
        return 0
    enough = rows.GROUPS in rows.saved(groups=True) and len(rows.saved()) >= _ENOUGH_MODELS
    if args.peers and not args.quick and not enough:
        rows.fetch()
    plan, seconds = _plan(args, catalogue)
    command = _peers_command(args.llama) if args.peers else [program]

    out = args.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    report = Path(given.get("--benchmark_out", out / "run.json")).resolve()
    report.unlink(missing_ok=True)
    command += [f"--real={rows.FOLDER}", f"--benchmark_min_time={seconds}", *flags]
    command.append(f"--benchmark_out={report}")
    for case, with_rivals in plan.items():
        command += ["--rivals" if with_rivals else "--no-rivals", str(case)]
    status = shell.attempt(command, capture=False).returncode

    # A status of 1 is a wrong answer, which the table names. Any other leaves no whole report.
    whole = status in (0, 1) and report.exists() and report.stat().st_size > 0
    if not whole or given.get("--benchmark_out_format", "json") != "json":
        return int(status != 0)
    text = markdown(load(report))
    summarise(report, out / "results.json")
    (out / "table.md").write_text(text + "\n")
    if given.get("--benchmark_format", "console") == "console":
        print(f"\n{text}")
    if args.peers:
        shell.run([venvs.peers(*_PEERS), "-m", "bench.plot", report, out])
    if not rows.saved():
        shell.say("No real rows were timed. ./dev rows fetches them.")
    shell.say(f"Wrote {report}, and in {out}: table.md, and results.json to send us")
    return status
