"""Running other programs."""

import fcntl
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from .paths import ROOT

Command = Sequence[str | Path]
Environment = Mapping[str, str]

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class DevError(Exception):
    """A failure that ./dev reports as a message, with no traceback."""


def say(message: str) -> None:
    """Progress, kept off the standard output so that results can be piped."""
    print(message, file=sys.stderr, flush=True)


def attempt(
    command: Command,
    *,
    env: Environment | None = None,
    cwd: Path = ROOT,
    capture: bool = True,
    merge: bool = False,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs a command and leaves its status to the caller. `env` adds to the environment.

    With `merge`, the standard error is captured in its place among the standard output.
    """
    pipe = subprocess.PIPE if capture else None
    try:
        return subprocess.run(
            command,
            env={**os.environ, **(env or {})},
            cwd=cwd,
            stdout=pipe,
            stderr=subprocess.STDOUT if merge else pipe,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            check=False,
        )
    except OSError as error:
        raise DevError(f"cannot run {command[0]}: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        raise DevError(f"{_spelled(command)} did not finish in {timeout} s") from error


def output(command: Command, *, env: Environment | None = None, cwd: Path = ROOT) -> str:
    """Runs a command quietly and returns its standard output. A failure shows all it printed."""
    done = attempt(command, env=env, cwd=cwd)
    if done.returncode != 0:
        raise DevError(f"{_failure(command, done.returncode)}\n{done.stdout}{done.stderr}")
    return done.stdout


def run(command: Command, *, env: Environment | None = None, cwd: Path = ROOT) -> None:
    """Runs a command on the terminal. It must succeed."""
    status = attempt(command, env=env, cwd=cwd, capture=False).returncode
    if status != 0:
        raise DevError(_failure(command, status))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other threads and other runs of ./dev out of a folder, which need not exist."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f".{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _spelled(command: Command) -> str:
    return shlex.join(map(str, command))


def _failure(command: Command, status: int) -> str:
    return f"{_spelled(command)} failed with status {status}"
