"""A row split over processes under Open MPI: the example, and random cases."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import cmocka, meson, shell
from ..outcomes import Outcome, expect
from ..paths import ROOT

PACKAGES = (*cmocka.PACKAGES, "libopenmpi-dev", "openmpi-bin")

_ARCHIVES = (
    "tests/shard/libshard_support.a",
    "tests/oracle/liboracle.a",
    "tests/libtest_support.a",
    "src/liblogitkit.a",
)
# The ranks talk through shared memory, and may outnumber the cores.
_MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1"
_MPIRUN += " --mca btl self,vader --mca mpi_yield_when_idle 1 --timeout 200"
_MPIRUN += " --mca oob_tcp_if_include 127.0.0.0/8"


def check() -> Iterator[Outcome]:
    built = meson.build("native", cmocka.OPTIONS, targets=_ARCHIVES)
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-Iinclude", "-Itests", "-Iexamples"]
    links: shell.Command = [*(built / archive for archive in _ARCHIVES), "-lcmocka", "-lsleef"]
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "program")

        def run(source: str, ranks: int) -> str:
            shell.output(["mpicc", *flags, source, *links, "-lm", "-o", program], cwd=ROOT)
            return shell.output([*_MPIRUN.split(), "-n", str(ranks), program])

        alone, split = (run("examples/mpi/main.c", ranks) for ranks in (1, 3))
        same = alone == split and len(set(alone.split())) > 1
        yield expect("the example prints the same on 1 and 3 ranks", same, f"{alone}\n{split}")
        said = run("tests/shard/over_mpi.c", 4)
        yield expect("4 ranks get what one machine does", said.count(" cases\n") == 4, said)
