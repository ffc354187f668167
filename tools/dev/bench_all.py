"""Measure the published figures but llama.cpp's programs', and rewrite the pages with them.

It takes about ten minutes of an idle machine with two cores, after --prepare.
"""

import argparse
import shlex
from collections.abc import Callable
from pathlib import Path

from . import apt, bench, bench_head, bench_python, figures, meson, results, rows, shell, venvs
from .paths import ROOT

_USUAL = "greedy chat penalties_8k top_p draw"
_SIZES = "32000,128256,262144"
_REAL = ("SmolLM2-135M-Instruct", "bert-base-multilingual-cased", "xlm-roberta-base")
# Both directions share the loopback's one queue, so each has half of this rate.
_SLOW_LINK = (
    "ip link set lo up mtu 1500 && tc qdisc add dev lo root tbf rate 2gbit burst 32kb latency 50ms"
)


def _in_webassembly() -> list[str | Path]:
    apt.install("clang", "lld", "llvm", "wasi-libc", "libclang-rt-dev-wasm32", "nodejs")
    cross = ROOT / "tests/builds/cross"
    options = {"bench": "true", "sleef": "disabled"}
    build = meson.Build("bench-wasm", options, cross_files=[cross / "wasm.ini"])
    node = ["node", "--no-warnings", "--no-liftoff"]  # which optimises before it runs
    return [*node, cross / "wasi.mjs", build.make("bench/logitkit-bench")]


def _over_a_slow_link() -> list[str | Path]:
    """In a network namespace of its own, whose loopback carries 1 Gbit/s each way."""
    apt.install("iproute2")
    script = f'{_SLOW_LINK} && exec "$@"'
    return ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh", *bench.program()]


def _files(*models: str) -> str:
    return shlex.quote(",".join(f"{rows.FOLDER / model}.npy" for model in models))


# Each result of logitkit-bench: how to build and start the program, and its arguments.
_STEPS: dict[str, tuple[Callable[[], list[str | Path]], str]] = {
    "steps": (bench.with_peers, "--targets"),
    "steps-other": (
        bench.with_peers,
        "top_k min_p typical lk_score lk_log_softmax lk_top_k_40 read_floor sparse_256 stage_40",
    ),
    "steps-sizes": (bench.with_peers, f"chat top_p --rows medium,broad --sizes {_SIZES}"),
    "steps-real": (bench.with_peers, f"chat top_p draw --rows {_files(*_REAL)}"),
    "steps-methods": (bench.with_peers, f"method_* --rows {_files(rows.GROUPS)}"),
    "steps-cold": (bench.program, f"{_USUAL} --no-peers --caches cold --seconds 0.005"),
    "steps-bf16": (bench.program, f"{_USUAL} --no-peers --types bf16"),
    "steps-portable": (bench.program, f"{_USUAL} --backends portable"),
    "steps-wasm": (_in_webassembly, _USUAL),
    "steps-threads": (bench.program, "batch_* split_* --seconds 0.1"),
    "steps-slow-link": (_over_a_slow_link, "split_*"),
}
# The others: their arguments, and what they write.
_OTHERS = {
    "head": (bench_head.main, [], ["head-steps", "head-index"]),
    "python-calls": (bench_python.main, ["calls"], ["python-calls"]),
    "transformers": (bench_python.main, ["transformers"], ["tokens-transformers"]),
}


def _plotter() -> list[str | Path]:
    return [venvs.peers("matplotlib"), "-m", "bench.steps.plot"]


def _prepare() -> None:
    rows.fetch()
    for command, _ in _STEPS.values():
        command()
    _plotter()
    bench_head.command()
    bench_python.prepare()


def _measure(name: str) -> list[Path]:
    if name in _OTHERS:
        run, arguments, written = _OTHERS[name]
        if run(arguments) != 0:
            raise shell.DevError(f"{name} failed")
        return [results.path(each) for each in written]
    command, words = _STEPS[name]
    path = results.path(name)
    path.write_text(shell.output([*command(), *shlex.split(words), "--csv=-"]), encoding="utf-8")
    lines = results.read(path)
    print(results.show(lines, ["workload", "rows", "vocabulary", "noisy", "µs", "times/against"]))
    if missed := [line for line in lines if results.misses(line)]:
        columns = ["workload", "rows", "against", "ratio", "times"]
        print(f"\nMissed targets:\n{results.show(missed, columns, targets=True)}", flush=True)
    return [path]


def main(argv: list[str]) -> int:
    names = [*_STEPS, *_OTHERS]
    parser = argparse.ArgumentParser(prog="./dev bench-all", description=__doc__)
    parser.add_argument("names", nargs="*", default=names, help=f"some of: {', '.join(names)}")
    parser.add_argument("--prepare", action="store_true", help="only download and build")
    args = parser.parse_args(argv)
    if unknown := set(args.names) - set(names):
        parser.error(f"there is no {unknown.pop()!r}")
    if args.prepare:
        _prepare()
        return 0
    for name in args.names:
        shell.say(f"\nMeasuring {name}")
        figures.publish(_measure(name))
        if name == "steps-sizes":
            picture = ROOT / "docs/images/time-by-vocabulary.png"
            shell.run([*_plotter(), results.path(name), picture])
    return 0
