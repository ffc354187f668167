"""The sanitized and emulated tests of ./dev test, with seeded loops five times as long."""

from tools.dev import shell
from tools.dev.paths import ROOT


def test_longer_loops():
    parts = "sanitizers", "avx512", "neon", "valgrind"
    shell.run([ROOT / "dev", "test", *parts], env={"LOGITKIT_TEST_SCALE": "5"})
