"""A soak of ten million steps; the bounds on heap and stack, with their figures."""

import re
from collections.abc import Iterator

from .. import cmocka, shell
from ..outcomes import Outcome

PACKAGES = cmocka.PACKAGES

_SCALES = {"faults/footprint": "100", "faults/hosts": "5"}


def check() -> Iterator[Outcome]:
    for program in cmocka.build("native", only=list(_SCALES)):
        env = {"LOGITKIT_TEST_SCALE": _SCALES[program.name], "CMOCKA_MESSAGE_OUTPUT": "STDOUT"}
        done = shell.attempt(program.command, env=env, merge=True)
        print(*re.findall(r"^figure: (.*)", done.stdout, re.MULTILINE), sep="\n")
        yield from cmocka.judge(program.name, done.returncode, done.stdout)
