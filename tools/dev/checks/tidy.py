"""clang-tidy, on every C file that a build compiles."""

from collections.abc import Iterator

from .. import arm64, bench, clang_tidy, cmocka, host, meson
from ..outcomes import Outcome, skipped

PACKAGES = (
    *cmocka.PACKAGES,
    *bench.PACKAGES,
    *clang_tidy.PACKAGES,
    "libomp-dev",  # clang cannot read gcc's omp.h
    *(() if host.ARM64 else arm64.PACKAGES),
)


def check() -> Iterator[Outcome]:
    native = meson.configure("tidy", {**cmocka.OPTIONS, "bench": "true", "werror": "false"})
    seen = clang_tidy.compiled_by(native)
    yield from clang_tidy.examine(native, seen)

    if host.ARM64:
        yield skipped("the x86 backends", "no build here compiles them")
        return
    try:
        cross = meson.configure("neon", cmocka.OPTIONS, cross_file=arm64.cross_file())
    except arm64.UnavailableError as error:
        yield skipped("the NEON backend", str(error))
        return
    unseen = clang_tidy.compiled_by(cross) - seen
    yield from clang_tidy.examine(cross, unseen, [f"--target={arm64.TRIPLET}"])
