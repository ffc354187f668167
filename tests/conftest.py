"""What the parts of ./dev test, conform and harden share.

A part is a file of pytest tests. It lists its Debian packages in `PACKAGES`, unless those of the C
tests will do. The first line of its docstring is its entry in --help.
"""

import json
import os
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.suites import cmocka
from tools.dev import apt, meson, shell
from tools.dev.paths import ROOT

_reports = []


def pytest_collection_modifyitems(items):
    needs = (getattr(item.module, "PACKAGES", meson.TEST_PACKAGES) for item in items)
    apt.install(*(name for names in needs for name in names))


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        _reports.append(report)


def pytest_unconfigure(config):
    """One total, in which each test of a C program and of an inner pytest counts."""
    if hasattr(config, "workerinput"):
        return
    skipped = defaultdict(list)
    for report in _reports:
        if report.skipped:
            inner = [report.context.msg] if isinstance(report, pytest.SubtestReport) else []
            skipped[f"{report.nodeid}: {report.longrepr[2]}"] += inner
    for why, names in skipped.items():
        print(why, *([f"({', '.join(names)})"] if names else []))
    counts = Counter(report.outcome for report in _reports)
    print(", ".join(f"{counts[word]} {word}" for word in ("passed", "failed", "skipped")))


@pytest.fixture(scope="session", autouse=True)
def _flags_stop_here():
    """The user's -k would leave an inner pytest with no test."""
    os.environ.pop("PYTEST_ADDOPTS", None)


@pytest.fixture
def record(subtests):
    """Counts a test that another program has run, and says why it failed or was skipped."""

    def record_one(name, verdict, said=""):
        with subtests.test(name):
            if verdict == "skipped":
                pytest.skip(said.strip())
            if verdict != "passed":
                pytest.fail(said, pytrace=False)

    return record_one


@pytest.fixture
def meson_test(record, tmp_path_factory):
    """Runs the named test programs of a build, or else all. Returns what they printed."""

    def run(build, *names, scale=1, wrapper="", **env):
        env = {**build.env, "LOGITKIT_TEST_SCALE": str(scale * cmocka.SCALE), **env}
        env |= {"CMOCKA_MESSAGE_OUTPUT": "STDOUT", "MALLOC_PERTURB_": "0"}
        folder = build.compile(*cmocka.targets(build, names))
        logs = tmp_path_factory.mktemp("logs")  # another part may be running the same build
        command = ["meson", "test", "--no-rebuild", "--no-stdsplit", f"--logbase={logs}/run"]
        command += [f"--wrapper={wrapper}"] if wrapper else []
        done = shell.attempt([*command, *names], env=env, cwd=folder, merge=True)
        programs = [
            json.loads(line) for log in logs.glob("*.json") for line in log.read_text().splitlines()
        ]
        assert len(programs) >= max(len(names), 1), done.stdout
        for program in programs:
            for result in cmocka.results(program["name"], program["returncode"], program["stdout"]):
                record(*result)
        assert done.returncode == 0, done.stdout
        return "".join(program["stdout"] for program in programs)

    return run


@pytest.fixture
def inner_pytest(record, tmp_path):
    """Runs a copy of a folder of tests, which can then import only what `python` has installed."""

    def run(python, tests, env=None, *files):
        folder, report = tmp_path / Path(tests).name, tmp_path / "report.xml"
        shutil.copytree(ROOT / tests, folder, ignore=shutil.ignore_patterns("__pycache__"))
        command = [str(python), "-m", "pytest", "-q", "--tb=short", f"--junitxml={report}", *files]
        done = shell.attempt(command, env=env, cwd=folder, merge=True, timeout=3600)
        assert done.returncode in (0, 1) and report.exists(), done.stdout
        for case in ElementTree.parse(report).iter("testcase"):
            ends = [(it.tag, it.text) for it in case if re.match("failure|error|skipped", it.tag)]
            record(f"{case.get('classname')}: {case.get('name')}", *next(iter(ends), ["passed"]))
        return report

    return run
