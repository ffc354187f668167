"""Each stated limit, and one past it, under a cap on memory."""

from tests.suites import cmocka
from tools.dev import meson, shell


def test_the_limits(record):
    done = shell.attempt([meson.NATIVE.make("tests/c/library/limits")], merge=True, timeout=600)
    for result in cmocka.results("limits", done.returncode, done.stdout):
        record(*result)
