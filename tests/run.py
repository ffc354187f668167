"""./dev test, conform and harden: pytest on each part that parts.py lists, and one total."""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from tests import parts
from tests.support import pythons
from tools.dev import apt, cli, llama, shell
from tools.dev.paths import ROOT

_NO_TEST_RAN = 5  # pytest's status
_HOURS = 3  # after which a part is taken to hang; the longest builds llama.cpp several times


def test(argv):
    """Run the tests on every backend, and the linters."""
    return _main(test, parts.TEST, argv, jobs=shell.CORES)


def conform(argv):
    """Compare with real peers, which it installs: transformers, llama.cpp and others."""
    return _main(conform, parts.CONFORM, argv, jobs=1)  # real models fill the memory


def harden(argv):
    """Run the long checks: limits, soak, other builds, coverage, planted faults, fuzzing."""
    return _main(harden, parts.HARDEN, argv, jobs=shell.CORES)


def _arguments(command, table, argv, jobs):
    parser = argparse.ArgumentParser(
        prog=f"./dev {command.__name__}",
        description=command.__doc__,
        epilog="parts:\n" + cli.listing({name: part.summary for name, part in table.items()}),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="the default is all")
    add("-k", metavar="WORD", help="only tests with this in their name; and, or and not work too")
    add("--skip", action="append", default=[], metavar="PART", help="leave it out")
    add("-j", "--jobs", type=int, default=jobs, help=f"parts at a time (default: {jobs})")
    add("-v", "--verbose", action="store_true", help="list passed tests too")
    llama.add_option(parser)
    args = parser.parse_intermixed_args(argv)
    if unknown := [name for name in (*args.parts, *args.skip) if name not in table]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(table)}")
    args.parts = [name for name in dict.fromkeys(args.parts or table) if name not in args.skip]
    if not args.parts or args.jobs < 1:
        parser.error("--jobs must be at least 1" if args.parts else "no part is left")
    return args


def _main(command, table, argv, jobs):
    args = _arguments(command, table, argv, jobs)
    if args.llama:
        os.environ["LOGITKIT_LLAMA"] = str(llama.prefix(args.llama))
    runs = {f"{name} {run.label}".strip(): run for name in args.parts for run in table[name].runs}
    flags = ["-v" if args.verbose else "-q", *(["-k", args.k] if args.k else [])]
    flags += [] if command is test else ["--capture=no"]  # the long ones print their figures
    one = partial(_run, flags=flags, is_live=min(args.jobs, len(runs)) == 1)
    with ThreadPoolExecutor(args.jobs) as pool:
        for download in filter(None, (table[name].download for name in args.parts)):
            pool.submit(download)  # if it fails, its part tries again and reports that
        apt.install(*(package for name in args.parts for package in table[name].packages))
        results = dict(zip(runs, pool.map(one, runs, runs.values()), strict=True))

    skipped = defaultdict(list)
    for label, tests in results.items():
        for name, verdict, why in tests:
            if verdict == "skipped":
                skipped[f"{label}: {why}"].append(name)
    for why, names in skipped.items():
        print(f"skipped in {why} ({_some(names, args.verbose)})")
    if failed := [it for it, tests in results.items() if _has_failure(tests)]:
        print(f"failures in: {', '.join(failed)}")
    everything = [test for tests in results.values() for test in tests]
    if not everything:
        shell.say(f"No test has {args.k!r} in its name.")
    print(_total(everything))
    return int(bool(failed) or not everything)


def _run(label, run, flags, is_live):
    """One pytest, in a folder outside the checkout. Returns each test's name, verdict and why."""
    start, is_verbose = time.monotonic(), {"-v", "--capture=no"} & {*flags}
    with tempfile.TemporaryDirectory() as scratch:
        folder, report = Path(scratch), Path(scratch, "report.xml")
        try:
            python, env = run.python(folder)
            command = [python, "-m", "pytest", f"--junitxml={report}", *flags]
            command += [f"--basetemp={folder / 'tests'}", "-c", ROOT / "tests/pytest.ini"]
            command += [ROOT / "tests" / path for path in run.paths.split()]
            how = {"capture": not is_live, "merge": not is_live, "timeout": _HOURS * 3600}
            done = shell.attempt(command, env={**env, **run.env}, cwd=folder, **how)
            tests, said = _results(label, done, report, is_narrowed="-k" in flags), done.stdout
            if is_live or not tests or not (is_verbose or _has_failure(tests)):
                said = ""
        except pythons.Unavailable as reason:
            tests, said = [("all", "skipped", str(reason))], ""
        except shell.DevError as error:
            tests, said = [(label, "failed", "")], f"{error}\n"
    if tests:
        sys.stdout.write(f"{said}{label}: {_total(tests)} in {time.monotonic() - start:.0f} s\n")
        sys.stdout.flush()
    return tests


def _results(label, done, report, is_narrowed):
    """A pytest that crashed, or found no test, counts as one more failure."""
    if done.returncode == _NO_TEST_RAN and is_narrowed:
        return []
    tests = list(_read(report))
    ended_well = tests and done.returncode in (0, _NO_TEST_RAN)  # a whole file may be skipped
    return tests if ended_well or _has_failure(tests) else [*tests, (label, "failed", "")]


def _has_failure(tests):
    return any(verdict == "failed" for _, verdict, _ in tests)


def _read(report):
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        if case.find("failure") is not None or case.find("error") is not None:
            yield case.get("name"), "failed", ""
        elif (skip := case.find("skipped")) is not None:
            why = skip.get("message")
            if why == "collection skipped":  # a whole file, whose reason ends the text
                why = skip.text.rpartition("Skipped: ")[2][:-2]
            yield case.get("name"), "skipped", why
        else:
            yield case.get("name"), "passed", ""


def _some(names, are_all_wanted):
    shown = names if are_all_wanted or len(names) <= 3 else [*names[:2], f"{len(names) - 2} more"]
    return ", ".join(shown)


def _total(tests):
    counts = Counter(verdict for _, verdict, _ in tests)
    return ", ".join(f"{counts[word]} {word}" for word in ("passed", "failed", "skipped"))
