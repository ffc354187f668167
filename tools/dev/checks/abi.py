"""The ABI against its baseline; sonames, versions, and what the core asks of libc."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from .. import abi, shell
from ..outcomes import Outcome, expect
from ..paths import ROOT

PACKAGES = abi.PACKAGES

_OPAQUE = (
    "lk_sampler",
    "lk_workspace",
    "lk_beams",
    "lk_pool",
    "lk_head",
    "lk_head_query",
    "lk_group",
)

# Nothing here prints, exits, locks or starts a thread, and the tests of allocation watch all that
# allocate, but for qsort, which does without.
_IMPORTS = re.compile(
    r"Sleef_\w+|_ITM_\w+|__(cxa_finalize|gmon_start__|stack_chk_\w+|mem\w+_chk|getauxval)"
    r"|mem(cpy|move|set|cmp)|strcmp|getenv|qsort|[cm]alloc|realloc|free|getauxval"
    r"|(ceil|floor|fma|fmax|fmin|sqrt|fabs|l?l?rint|nearbyint|frexp|ldexp|copysign)f?"
)


def check() -> Iterator[Outcome]:
    for name in abi.LIBRARIES:
        library = abi.build(name)
        present = abi.dump(library)
        report = abi.compare(abi.baseline(name), present)
        advice = "If docs/compatibility.md allows this, run ./dev abi."
        yield expect(f"{name} matches its baseline", not report.returncode, report.stdout + advice)

        text = present.read_text()
        shown = [type_ for type_ in _OPAQUE if f"<class-decl name='{type_}' size-in-bits" in text]
        yield expect(f"{name} shows no opaque type", not shown, " ".join(shown))
        yield expect(f"the soname of {name}", f"soname='{name}.so.0'" in text, text[:200])
        yield _notices_a_change(present)
    core = abi.build("liblogitkit")
    yield _versions_agree(core.parents[1])
    yield _imports(core)


def _notices_a_change(present: Path) -> Outcome:
    altered = present.with_suffix(".altered")
    altered.write_text(present.read_text().replace("'LK_BF16' value='2'", "'LK_BF16' value='3'"))
    noticed = abi.compare(present, altered).returncode != 0
    return expect(f"abidiff notices a changed constant in {present.stem}", noticed, "it does not")


def _versions_agree(folder: Path) -> Outcome:
    project = json.loads((folder / "meson-info" / "intro-projectinfo.json").read_text())["version"]
    header = (ROOT / "include" / "logitkit" / "logitkit.h").read_text()
    macros = ".".join(re.findall(r"#define LK_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", header))
    return expect("the header has meson's version", macros == project, f"{macros}, not {project}")


def _imports(library: Path) -> Outcome:
    listed = shell.output(["nm", "--dynamic", "--undefined-only", "--portability", library])
    names = re.findall(r"^\w+", listed, re.MULTILINE)
    others = [name for name in names if not _IMPORTS.fullmatch(name)]
    holds = "free" in names and not others
    return expect("the core imports only memory and arithmetic", holds, " ".join(others) or listed)
