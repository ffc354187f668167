"""A row split over processes under Open MPI: the example, and random cases."""

from tools.dev import meson, shell

_ARCHIVES = (
    "tests/c/shard/libshard_support.a",
    "tests/support/oracle/liboracle.a",
    "tests/support/libtest_support.a",
    "src/liblogitkit.a",
)
# The ranks talk through shared memory, and may outnumber the cores.
_MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1"
_MPIRUN += " --mca btl self,vader --mca mpi_yield_when_idle 1 --timeout 200"
_MPIRUN += " --mca oob_tcp_if_include 127.0.0.0/8"


def printed(source, ranks, folder):
    built = meson.NATIVE.compile(*_ARCHIVES)
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-Iinclude", "-Itests", "-Iexamples"]
    links = [*(built / archive for archive in _ARCHIVES), "-lcmocka", "-lsleef", "-lm"]
    shell.output(["mpicc", *flags, source, *links, "-o", folder / "program"])
    return shell.output([*_MPIRUN.split(), "-n", str(ranks), folder / "program"])


def test_the_example_prints_the_same_on_1_and_3_ranks(tmp_path):
    alone, split = (printed("examples/mpi/main.c", ranks, tmp_path) for ranks in (1, 3))
    assert alone == split and len(set(alone.split())) > 1


def test_4_ranks_get_what_one_machine_does(tmp_path):
    assert printed("tests/c/shard/over_mpi.c", 4, tmp_path).count(" cases\n") == 4
