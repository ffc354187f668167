"""The tests for Windows, built by mingw-w64 and run under Wine."""

import pytest

from tests.support import host
from tools.dev import meson, shell
from tools.dev.paths import CACHE, ROOT

_ENV = {"WINEPREFIX": str(CACHE / "wine"), "WINEDEBUG": "-all"}


def serve(optimization):
    """For a fixture: yields the build while Wine is running."""
    if not host.X86_64:
        pytest.skip("Wine runs x86-64 programs only on x86-64")
    options = {"sleef": "disabled", "examples": "false", "optimization": optimization}
    cross_file = ROOT / "tests/builds/cross/windows.ini"
    with shell.locked(CACHE / "wine"):
        (CACHE / "wine").mkdir(exist_ok=True)
        # One server for all: a program that starts while the last one's server is ending fails.
        shell.attempt(["sh", "-c", "(wineserver -p7200; wineboot) >/dev/null 2>&1"], env=_ENV)
        try:
            yield meson.NATIVE.but(f"windows-O{optimization}", cross_file, env=_ENV, **options)
        finally:
            shell.attempt(["wineserver", "--kill"], env=_ENV)


def check_choices(build):
    env = {**_ENV, "WINEPATH": str(build.folder / "src")}
    host.check_choices(["wine", build.make(f"{host.PROBE}.exe")], env=env)
