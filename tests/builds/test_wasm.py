"""The digests, the kernels and the choice of backend in WebAssembly, under node."""

import shlex

from tests.suites import host
from tools.dev import meson
from tools.dev.paths import ROOT

PACKAGES = ("clang", "lld", "llvm", "wasi-libc", "libclang-rt-dev-wasm32", "nodejs")

_NODE = ("node", "--no-warnings", str(ROOT / "tests/builds/cross/wasi.mjs"))
_OPTIONS = {"sleef": "disabled", "examples": "false", "bench": "true", "optimization": "1"}
_BUILD = meson.NATIVE.but("wasm", ROOT / "tests/builds/cross/wasm.ini", **_OPTIONS)


def test_the_choice():
    host.check_choices([*_NODE, _BUILD.make(host.PROBE)], ("scalar", "portable"), features="")


def test_the_digests_and_kernels(meson_test):
    digests = "library/digest", "methods/digest"
    kernels = "kernels/accuracy", "kernels/table", "methods/table", "head/table", "bench/portable"
    meson_test(_BUILD, *digests, *kernels, scale=0.05, wrapper=shlex.join(_NODE))
