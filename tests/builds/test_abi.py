"""The ABI against its baseline; sonames, versions, and what the core asks of libc."""

import json
import re

import pytest

from tests.builds import abi
from tools.dev import shell
from tools.dev.paths import ROOT

_OPAQUE = "lk_(sampler|workspace|beams|pool|head|head_query|group)"

# Nothing here prints, exits, locks or starts a thread, and the tests of allocation watch all that
# allocate, but for qsort, which does without.
_IMPORTS = re.compile(
    r"Sleef_\w+|_GLOBAL_OFFSET_TABLE_|__(popcount\w+|aarch64_\w+|stack_chk_\w+|mem\w+_chk)"
    r"|__getauxval|mem(cpy|move|set|cmp)|strcmp|getenv|qsort|[cm]alloc|realloc|free|getauxval"
    r"|strlen|strspn|prctl|syscall"  # cpu.h: the CPU's name, vector lengths, permission for AMX
    r"|(ceil|floor|fma|fmax|fmin|sqrt|fabs|l?l?rint|nearbyint|frexp|ldexp|copysign)f?"
)
_NEVER = {"abort", "exit", "_exit", "printf", "puts", "perror", "stdout", "stderr"}


@pytest.fixture(scope="module", params=abi.LIBRARIES)
def present(request):
    return abi.dump(abi.build(request.param))


def test_it_matches_its_baseline(present):
    report = abi.compare(abi.baseline(present.stem), present)
    assert not report.returncode, (
        f"{report.stdout}If docs/reference/guarantees.md allows it: ./dev abi"
    )


def test_it_has_its_soname_and_shows_no_opaque_type(present):
    assert f"soname='{present.stem}.so.{abi.soversion(present)}'" in present.read_text()[:1000]
    assert not re.findall(f"<class-decl name='{_OPAQUE}' size-in-bits", present.read_text())


def test_abidiff_notices_a_changed_constant(present):
    altered = present.with_suffix(".altered")
    altered.write_text(present.read_text().replace("'LK_BF16' value='2'", "'LK_BF16' value='3'"))
    assert abi.compare(present, altered).returncode


def test_the_header_has_mesons_version():
    project = abi.build("liblogitkit").parents[1] / "meson-info/intro-projectinfo.json"
    header = (ROOT / "include/logitkit/logitkit.h").read_text()
    macros = re.findall(r"#define LK_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", header)
    assert ".".join(macros) == json.loads(project.read_text())["version"]


def test_the_core_imports_only_memory_and_arithmetic_and_nothing_in_it_calls_the_cache():
    objects = list(abi.build("liblogitkit").parent.glob("libcore.a.p/*.o"))
    cache = [file for file in objects if file.name.startswith("cache_")]
    others = [file for file in objects if file not in cache]

    def symbols(files, *which):
        listing = shell.output(["nm", "--extern-only", "--portability", *which, *files])
        return set(re.findall(r"^(\w+) ", listing, re.MULTILINE))

    names = symbols(others, "--undefined-only") - symbols(others, "--defined-only")
    assert "free" in names
    assert not [name for name in names if not _IMPORTS.fullmatch(name)]
    assert not symbols(cache, "--undefined-only") & _NEVER
