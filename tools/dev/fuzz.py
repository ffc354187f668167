"""Fuzz the kernels, the sampler, the methods and the readers of saved bytes, under sanitizers."""

import argparse
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import apt, cmocka, meson, shell
from .checks import sanitizers
from .paths import BUILD, ROOT

TARGETS = ("calls", "control", "index", "kernels", "marks", "methods", "requests", "saved")
_CORPUS = ROOT / "tests" / "fuzz" / "corpus"
_FINDINGS = BUILD / "fuzz-findings"
_LONGEST_INPUT = 1024

_EPILOG = """The targets run side by side, and each run goes on from the inputs that earlier
runs left in build/fuzz-findings/. Once a failure is fixed, copy its input to
tests/fuzz/corpus/TARGET/, which ./dev test replays."""


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__, epilog=_EPILOG)
    parser.add_argument("--minutes", type=float, default=1, help="how long (default: 1)")
    parser.add_argument("--target", choices=TARGETS, help="only this one")
    arguments = parser.parse_args(argv)
    # libFuzzer takes 0 seconds to mean for ever, and its limit is an int.
    if not 1 <= arguments.minutes * 60 < 2**31:
        parser.error("--minutes must come to at least a second, and be finite")
    targets = [arguments.target] if arguments.target else TARGETS

    folder = _build()
    shell.say(f"Fuzzing for {arguments.minutes:g} min: {' '.join(targets)}")
    seconds = round(arguments.minutes * 60)
    with ThreadPoolExecutor(len(targets)) as pool:
        passed = list(pool.map(lambda target: _fuzz(folder, target, seconds), targets))
    return int(not all(passed))


def _program(target: str) -> str:
    return f"tests/fuzz/fuzz_{target}"


def _build() -> Path:
    apt.install(*sanitizers.PACKAGES)
    options = {**cmocka.OPTIONS, **sanitizers.OPTIONS, "fuzz": "true"}
    options["c_args"] += " -fsanitize=fuzzer-no-link"
    programs = [_program(target) for target in TARGETS]
    return meson.build("fuzz", options, targets=programs, env={"CC": "clang"})


def _fuzz(folder: Path, target: str, seconds: int) -> bool:
    grown = _FINDINGS / target
    grown.mkdir(parents=True, exist_ok=True)
    command: shell.Command = [
        folder / _program(target),
        f"-max_total_time={seconds}",
        f"-max_len={_LONGEST_INPUT}",
        "-len_control=0",  # a short input makes only a few calls
        f"-artifact_prefix={grown}-",
        "-timeout=60",
        grown,
        _CORPUS / target,
    ]
    done = shell.attempt(command, env={"UBSAN_OPTIONS": "print_stacktrace=1"}, merge=True)
    totals = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", done.stdout, re.MULTILINE)
    if done.returncode == 0 and totals:
        print(f"{target}: {totals[1]} inputs, {totals[2]} edges covered, no failure")
        return True
    report = re.split(r"^#\d+\s.*\n", done.stdout, flags=re.MULTILINE)[-1]
    print(f"{target}: FAILED\n{report}")
    return False
