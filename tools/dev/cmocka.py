"""Builds the test programs that meson lists, runs them, and counts their tests."""

import json
import re
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import apt, meson, shell
from .outcomes import Outcome, expect, in_parallel, skipped

PACKAGES = (*apt.LIBRARY, "libcmocka-dev", "libhwloc-dev")
OPTIONS = {"tests": "true", "examples": "true", "sleef": "enabled", "werror": "true"}

_HANG_SECONDS = 600
_PLAN = re.compile(r"^\[=+\] .*Running (\d+) test\(s\)\.$", re.MULTILINE)
_TEST = re.compile(
    r"^\[ RUN +\] (?P<name>[^\n]+)\n(?P<said>.*?)"
    r"^\[ +(?P<verdict>OK|FAILED|SKIPPED|ERROR) +\] (?P=name)$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Program:
    """A test() of a meson build. One in the suite `plain` is a single test, without cmocka."""

    name: str
    command: list[str]
    env: dict[str, str]
    folder: Path
    plain: bool


def listed(folder: Path) -> dict[str, Program]:
    """The test programs of a configured build, by name."""
    return {
        test["name"]: Program(
            test["name"],
            test["cmd"],
            test["env"],
            Path(test["workdir"] or folder),
            any(suite.endswith(":plain") for suite in test["suite"]),
        )
        for test in json.loads((folder / "meson-info" / "intro-tests.json").read_text())
    }


def build(
    name: str,
    options: Mapping[str, str] | None = None,
    *,
    only: Sequence[str] = (),
    env: shell.Environment | None = None,
    cross_file: Path | None = None,
) -> list[Program]:
    """Builds the test programs in build/<name>/: all of them, or `only` those named."""
    settings = {**OPTIONS, **(options or {})}
    folder = meson.build(name, settings, targets=["build.ninja"], env=env, cross_file=cross_file)
    programs = listed(folder)
    if unknown := set(only) - set(programs):
        raise shell.DevError(f"meson lists no test named {', '.join(sorted(unknown))}")
    targets = [str(Path(programs[test].command[0]).relative_to(folder)) for test in only]
    meson.build(name, settings, targets=targets, env=env, cross_file=cross_file)
    return [programs[test] for test in only or programs]


def run(
    programs: Sequence[Program],
    *,
    env: shell.Environment | None = None,
    emulator: shell.Command = (),
) -> list[Outcome]:
    """An outcome for each test of each program."""

    def run_one(program: Program) -> list[Outcome]:
        try:
            done = shell.attempt(
                [*emulator, *program.command],
                env={**program.env, **(env or {}), "CMOCKA_MESSAGE_OUTPUT": "STDOUT"},
                cwd=program.folder,
                timeout=_HANG_SECONDS,
                merge=True,
            )
        except shell.DevError as error:
            return [Outcome(program.name, "failed", str(error))]
        if program.plain:
            return [expect(program.name, done.returncode == 0, done.stdout)]
        return judge(program.name, done.returncode, done.stdout)

    return in_parallel(run_one, programs)


def judge(program: str, status: int, printed: str) -> list[Outcome]:
    """Reads cmocka's report. A crash, a missing test or no test at all is one more failure."""
    outcomes = []
    end = 0
    for test in _TEST.finditer(printed):
        name = f"{program}: {test['name']}"
        end = test.end()
        if test["verdict"] == "SKIPPED":
            outcomes.append(skipped(name, test["said"]))
        else:
            outcomes.append(expect(name, test["verdict"] == "OK", test["said"]))

    planned = sum(map(int, _PLAN.findall(printed)))
    explained = status > 0 and any(outcome.status == "failed" for outcome in outcomes)
    if not outcomes or len(outcomes) != planned or (status != 0 and not explained):
        ending = signal.strsignal(-status) if status < 0 else f"status {status}"
        detail = f"ran {len(outcomes)} of {planned} tests, then {ending}\n{printed[end:].strip()}"
        outcomes.append(Outcome(program, "failed", detail))
    return outcomes
