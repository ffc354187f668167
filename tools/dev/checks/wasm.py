"""The digests, the kernels and the choice of backend in WebAssembly, under node."""

from collections.abc import Iterator

from .. import cmocka, meson
from ..outcomes import Outcome
from ..paths import ROOT
from . import dispatch

PACKAGES = ("clang", "lld", "llvm", "wasi-libc", "libclang-rt-dev-wasm32", "nodejs")

_CROSS = ROOT / "tests" / "cross"
_NODE = ("node", "--no-warnings", _CROSS / "wasi.mjs")
_TESTS = (
    *("api/digest", "methods/digest"),
    *("kernels/accuracy", "kernels/table", "methods/table", "head/table"),
    "bench/portable",
)
_OPTIONS = {
    **cmocka.OPTIONS,
    "sleef": "disabled",
    "examples": "false",
    "bench": "true",
    "optimization": "1",
}


def check() -> Iterator[Outcome]:
    cross_file = _CROSS / "wasm.ini"
    programs = cmocka.build("wasm", _OPTIONS, only=_TESTS, cross_file=cross_file)
    folder = meson.build("wasm", _OPTIONS, targets=[dispatch.PROBE], cross_file=cross_file)
    engine = dispatch.Cpu("WebAssembly", ("scalar", "portable"), features="")
    yield from dispatch.choices(engine, [*_NODE, folder / dispatch.PROBE])
    yield from cmocka.run(programs, env={"LOGITKIT_TEST_SCALE": "0.05"}, emulator=_NODE)
