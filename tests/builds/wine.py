"""The tests for Windows, built by mingw-w64 and run under Wine."""

import pytest

from tests.suites import host
from tools.dev import meson, shell
from tools.dev.paths import CACHE, ROOT

PACKAGES = ("gcc-mingw-w64-x86-64-win32", "wine", "wine64") if host.X86_64 else ()

_ENV = {"WINEPREFIX": str(CACHE / "wine"), "WINEDEBUG": "-all"}


def run(meson_test, *names, optimization):
    if not host.X86_64:
        pytest.skip("Wine runs x86-64 programs only on x86-64")
    options = {"sleef": "disabled", "examples": "false", "optimization": optimization}
    cross_file = ROOT / "tests/builds/cross/windows.ini"
    build = meson.NATIVE.but(f"windows-O{optimization}", cross_file, env=_ENV, **options)
    with shell.locked(CACHE / "wine"):
        (CACHE / "wine").mkdir(exist_ok=True)
        # One server for all: a program that starts while the last one's server is ending fails.
        shell.attempt(["sh", "-c", "(wineserver -p600; wineboot) >/dev/null 2>&1"], env=_ENV)
        try:
            env = {**_ENV, "WINEPATH": str(build.folder / "src")}
            host.check_choices(["wine", build.make(f"{host.PROBE}.exe")], env=env)
            meson_test(build, *names, scale=0.1)
        finally:
            shell.attempt(["wineserver", "--kill"], env=_ENV)
