"""clang-tidy, on every C file that a build compiles."""

from collections.abc import Iterator

from .. import bench, clang_tidy, cmocka, cross, host, meson
from ..outcomes import Outcome, skipped

PACKAGES = (
    *cmocka.PACKAGES,
    *bench.PACKAGES,
    *clang_tidy.PACKAGES,
    "libomp-dev",  # clang cannot read gcc's omp.h
    *(() if host.ARM64 else cross.ARM64.packages),
)


def check() -> Iterator[Outcome]:
    native = meson.configure("tidy", {**cmocka.OPTIONS, "bench": "true", "werror": "false"})
    seen = clang_tidy.compiled_by(native)
    yield from clang_tidy.examine(native, seen)

    if host.ARM64:
        yield skipped("the x86 backends", "no build here compiles them")
        return
    try:
        neon = meson.configure("neon", cmocka.OPTIONS, cross_file=cross.ARM64.cross_file())
    except cross.UnavailableError as error:
        yield skipped("the NEON backend", str(error))
        return
    seen -= {file for file in seen if file.parent.name == "neon"}  # they were empty
    unseen = clang_tidy.compiled_by(neon) - seen
    yield from clang_tidy.examine(neon, unseen, [f"--target={cross.ARM64.triplet}"])
