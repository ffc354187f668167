"""The parts that ./dev test keeps short, five times as long and with nothing left out."""

from tools.dev import shell
from tools.dev.paths import ROOT


def test_longer_loops():
    parts = "native", "sanitizers", "avx512", "neon", "valgrind", "tidy", "package", "subproject"
    shell.run([ROOT / "dev", "test", *parts], env={"LOGITKIT_TEST_SCALE": "5"})
