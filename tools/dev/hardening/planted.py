"""Plants each fault of tests/faults/planted.txt in a copy of the tree: a test must catch it."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import cmocka, shell
from ..outcomes import Outcome, expect
from ..paths import BUILD, ROOT

PACKAGES = cmocka.PACKAGES

_LIST = ROOT / "tests" / "faults" / "planted.txt"
_TREE = BUILD / "planted"
_FOLDER = _TREE / "build"
_COPIED = ("include", "packaging", "src", "tests", "meson.build", "meson_options.txt")
_OPTIONS = ("-Dtests=true", "-Dsleef=enabled", "-Dbatch=disabled", "-Doptimization=1")
_CPU_SECONDS = 120  # a fault may make a loop endless

# These notice any change, and so show nothing about what the tests understand.
_NO_JUDGES = ("api/digest", "methods/digest")

_ENTRY = re.compile(r"(?P<what>.+)\n(?P<file>\S+) (?P<test>\S+)\n- (?P<old>.+)\n\+ ?(?P<new>.*)")


@dataclass(frozen=True)
class Fault:
    what: str
    file: str
    test: str  # tried first
    old: str
    new: str


def check() -> Iterator[Outcome]:
    programs = _prepare()
    catchers = set()
    for fault in _faults():
        path = _TREE / fault.file
        sound = path.read_text()
        if sound.count(fault.old) != 1:
            yield Outcome(fault.what, "failed", f"{fault.file} has not one `{fault.old}`")
            continue
        path.write_text(sound.replace(fault.old, fault.new))
        in_order = sorted(programs, key=lambda name: name != fault.test)
        catcher = next((name for name in in_order if _fails(programs[name])), None)
        path.write_text(sound)
        yield expect(f"{fault.what}: {catcher or 'missed'}", bool(catcher), "no test fails")
        catchers |= {catcher} if catcher else set()
    wrong = sorted(name for name in catchers if _fails(programs[name]))
    yield expect("with no fault, those tests pass", not wrong, " ".join(wrong))


def _faults() -> Iterator[Fault]:
    for entry in _LIST.read_text().strip().split("\n\n")[1:]:
        if not (fields := _ENTRY.fullmatch(entry)):
            raise shell.DevError(f"{_LIST} has a malformed entry:\n{entry}")
        yield Fault(**fields.groupdict())


def _prepare() -> dict[str, cmocka.Program]:
    shutil.rmtree(_TREE, ignore_errors=True)
    _TREE.mkdir(parents=True)
    shell.output(["cp", "-R", *_COPIED, _TREE])
    shell.output(["meson", "setup", _FOLDER, _TREE, *_OPTIONS])
    return {name: test for name, test in cmocka.listed(_FOLDER).items() if name not in _NO_JUDGES}


def _fails(program: cmocka.Program) -> bool:
    """Builds it, and runs it as far as its first failure."""
    target = Path(program.command[0]).relative_to(_FOLDER)
    shell.output(["ninja", "-C", _FOLDER, f"-j{shell.CORES}", target])
    command = ["prlimit", f"--cpu={_CPU_SECONDS}", "--core=0", *program.command]
    env = {**program.env, "CMOCKA_TEST_ABORT": "1"}
    return shell.attempt(command, env=env, cwd=program.folder).returncode != 0
