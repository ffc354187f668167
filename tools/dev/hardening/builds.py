"""The same bits from other compilers, optimisation levels and architectures."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from .. import cmocka, cross, host, meson, shell
from ..outcomes import Outcome, expect, skipped, summary

_FOREIGN = (cross.ARM32, cross.S390X, *(() if host.ARM64 else (cross.ARM64,)))

PACKAGES = (
    *cmocka.PACKAGES,
    "clang",
    "lld",
    "llvm",
    *(package for target in _FOREIGN for package in target.packages),
)

_DIGESTS = "tests/faults/digests"
_TESTS = ("api/digest", "faults/flags", "faults/hosts")
# Byte order and the width of size_t matter well beyond the digests.
_FOREIGN_TESTS = (*_TESTS, "api/arguments", "api/step", "faults/allocation", "kernels/table")


@dataclass(frozen=True)
class Build:
    name: str
    options: Mapping[str, str]
    env: Mapping[str, str]
    target: cross.Target | None = None

    @property
    def has_sleef(self) -> bool:
        return not self.target or "libsleef" in self.target.libraries


_GCC = {"CC": "gcc"}
_CLANG = {"CC": "clang", "CC_LD": "lld", "AR": "llvm-ar"}
_BUILDS = (
    Build("gcc-O3", {"optimization": "3"}, _GCC),
    Build("gcc-O0", {"optimization": "0"}, _GCC),
    Build("gcc-lto", {"b_lto": "true"}, _GCC),
    Build("clang-O3", {"optimization": "3"}, _CLANG),
    Build("clang-O0", {"optimization": "0"}, _CLANG),
    Build("clang-lto", {"b_lto": "true"}, _CLANG),
    *(Build(target.name, {}, {}, target) for target in _FOREIGN),
)


def check() -> Iterator[Outcome]:
    wanted: list[str] = []
    for build in _BUILDS:
        try:
            outcomes, lines = _run(build)
        except cross.UnavailableError as error:
            yield skipped(build.name, str(error))
            continue
        except shell.DevError as error:
            yield Outcome(build.name, "failed", str(error))
            continue
        failures = [f"{test.name}\n{test.detail}" for test in outcomes if test.status == "failed"]
        yield expect(f"{build.name}: {summary(outcomes)}", not failures, "\n".join(failures))

        wanted = wanted or lines[0][:2]
        compared = 2 if build.has_sleef else 1
        for line in lines:
            name = f"{build.name}, {line[2]}: {' '.join(line[:compared])}"
            yield expect(name, line[:compared] == wanted[:compared], f"not {' '.join(wanted)}")


def _run(build: Build) -> tuple[list[Outcome], list[list[str]]]:
    """The tests' outcomes, and for each backend and mode its two digests and its name."""
    name, target = f"harden-{build.name}", build.target
    options = {
        **cmocka.OPTIONS,
        **build.options,
        "batch": "disabled",
        "sleef": "enabled" if build.has_sleef else "disabled",
    }
    cross_file = target.cross_file() if target else None
    emulator = target.emulator if target else ()
    tests = _FOREIGN_TESTS if target else _TESTS
    programs = cmocka.build(name, options, only=tests, env=build.env, cross_file=cross_file)
    folder = meson.build(name, options, targets=[_DIGESTS], env=build.env, cross_file=cross_file)
    outcomes = cmocka.run(programs, env={"LOGITKIT_TEST_SCALE": "0.1"}, emulator=emulator)
    printed = shell.output([*emulator, folder / _DIGESTS])
    return outcomes, [line.split(maxsplit=2) for line in printed.splitlines()]
