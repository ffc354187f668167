"""The digests, the kernels and the choice of backend in WebAssembly, under node."""

import shlex

from tests.support import host, programs
from tools.dev import meson, shell
from tools.dev.paths import ROOT

_NODE = ("node", "--no-warnings", str(ROOT / "tests/builds/cross/wasi.mjs"))
_KERNELS = "kernels/accuracy", "kernels/table", "methods/table", "head/table"
_OPTIONS = {"sleef": "disabled", "examples": "false", "bench": "true", "optimization": "1"}
_BUILD = meson.NATIVE.but("wasm", ROOT / "tests/builds/cross/wasm.ini", **_OPTIONS)


def test_the_choice():
    host.check_choices([*_NODE, _BUILD.make(host.PROBE)], ("scalar", "portable"), features="")


def test_the_benchmark_gives_right_answers():
    options = ["--sizes=4099", "--seconds=1e-4", "--backends=scalar,portable"]
    table = shell.output([*_NODE, _BUILD.make("bench/logitkit-bench"), *options])
    assert "portable" in table and "plain C" in table


@programs.each("library/digest", "methods/digest", *_KERNELS)
def test_c(c_test):
    c_test(_BUILD, scale=0.05, wrapper=shlex.join(_NODE))
