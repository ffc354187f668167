"""Fuzz the kernels, the sampler, the methods and the readers of others' bytes, under sanitizers."""

import argparse
import math
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tests.support import sanitized
from tools.dev import apt, meson, shell
from tools.dev.paths import BUILD, ROOT

TARGETS = ("calls", "control", "index", "kernels", "marks", "methods", "peers", "requests", "saved")
_CORPUS = ROOT / "tests" / "fuzz" / "corpus"
_FINDINGS = BUILD / "fuzz-findings"
# The longest input, and its share of the time. The first is SMALL_INPUT of tests/fuzz/target.h.
_PHASES = ((128, 2 / 3), (1024, 1 / 3))
# Freed memory comes back sooner, which spares page faults.
_ENVIRONMENT = {
    "ASAN_OPTIONS": "quarantine_size_mb=8:malloc_context_size=0",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}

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
    passed: list[bool] = []
    for longest, share in _PHASES:
        seconds = math.ceil(arguments.minutes * 60 * share)
        with ThreadPoolExecutor(len(targets)) as pool:
            passed += pool.map(partial(_fuzz, folder, longest, seconds), targets)
    return int(not all(passed))


def _program(target: str) -> str:
    return f"tests/fuzz/fuzz_{target}"


def _build() -> Path:
    apt.install(*meson.TEST_PACKAGES, *sanitized.PACKAGES)
    # The targets make choices from their bytes, so tracing comparisons would only cost time.
    flags = f"{sanitized.FLAGS} -fsanitize-coverage=inline-8bit-counters,pc-table"
    return sanitized.BUILD.but("fuzz", fuzz="true", c_args=flags).compile(*map(_program, TARGETS))


def _fuzz(folder: Path, longest: int, seconds: int, target: str) -> bool:
    grown = _FINDINGS / f"{target}-{longest}"
    grown.mkdir(parents=True, exist_ok=True)
    command: shell.Command = [
        folder / _program(target),
        f"-max_total_time={seconds}",
        f"-max_len={longest}",
        "-len_control=0",  # a short input makes only a few calls
        "-entropic=0",  # its book-keeping costs more than a small input
        f"-artifact_prefix={grown}-",
        "-timeout=60",
        grown,
        _CORPUS / target,
    ]
    done = shell.attempt(command, env=_ENVIRONMENT, merge=True)
    totals = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", done.stdout, re.MULTILINE)
    if done.returncode == 0 and totals:
        print(
            f"{target}: {totals[1]} inputs of up to {longest} bytes, {totals[2]} edges, no failure"
        )
        return True
    report = re.split(r"^#\d+\s.*\n", done.stdout, flags=re.MULTILINE)[-1]
    print(f"{target}: FAILED\n{report}")
    return False
