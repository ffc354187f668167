"""Writes the C source of an extension module, with cffi, from the public headers themselves.

usage: declare.py MODULE INCLUDE_FOLDER OUTPUT
"""

import re
import sys
from pathlib import Path

import cffi

HEADERS = {
    "_core": [
        "logitkit.h",
        "stages.h",
        "trace.h",
        "kernels.h",
        "methods.h",
        "head.h",
        "score.h",
        "watermark.h",
        "save.h",
        "request.h",
        "shard.h",
    ],
    "_batch": ["batch.h"],
}

# The package's own C: what it declares, and what it defines.
OWN = {
    "_core": (
        """
int32_t sample(lk_sampler *s, const lk_row *row, lk_workspace *ws, bool accept);
lk_status score_row(lk_sampler *s, const lk_row *row, lk_workspace *ws, lk_scores *all, size_t i);
extern "Python" bool on_progress(void *context, double done);
extern "Python" bool on_all_gather(void *context, const void *mine, void *all, size_t size);
extern "Python" lk_status on_stage(void *context, lk_survivor_list *survivors);
""",
        """
#include "base/scores.h"

static lk_status score_row(lk_sampler *s, const lk_row *row, lk_workspace *ws, lk_scores *all,
                           size_t i)
{
    const lk_scores one = lk_scores_of_row(all, i);
    return lk_score(s, row, ws, &one);
}

/* A draw and its accept are one call: that is quicker, and Ctrl-C cannot come between them.
 * It returns the token, or minus the status. */
static int32_t sample(lk_sampler *s, const lk_row *row, lk_workspace *ws, bool accept)
{
    int32_t token;
    lk_status status = lk_sample(s, row, ws, &token);
    if (status == LK_OK && accept)
        status = lk_sampler_accept(s, token);
    return status == LK_OK ? token : -(int32_t)status;
}
""",
    ),
    "_batch": (
        "void run_tasks(void *pool, size_t tasks, void (*task)(void *, size_t), void *argument);",
        """
#include "batch/system.h"

/* A head's parallel-for, on as many of OpenMP's threads as a pool has. */
static void run_tasks(void *pool, size_t tasks, void (*task)(void *, size_t), void *argument)
{
    lk_affinity affinity;
    lk_affinity_save(&affinity);
#pragma omp parallel for num_threads(lk_pool_threads(pool)) schedule(static, 1)
    for (size_t i = 0; i < tasks; i++)
        task(argument, i);
    lk_affinity_restore(&affinity);
}
""",
    ),
}


def declarations(header: str) -> str:
    """A header without what needs a preprocessor. The compiler fills in each `...`."""
    header = re.sub(r"(?s)#ifdef __cplusplus.*?#endif", "", header)
    header = re.sub(
        r"(?m)^#(?!define LK_\w+ (\d|\(\(size_t)).*$", "", header
    )  # cffi knows only integers
    header = re.sub(r"(?m)^(#define \w+) \(.*$", r"\1 ...", header)
    return header.replace("LK_API ", "")


def describe(module: str, include: Path) -> cffi.FFI:
    ffi = cffi.FFI()
    if module != "_core":
        ffi.include(describe("_core", include))
    for name in HEADERS[module]:
        ffi.cdef(declarations((include / "logitkit" / name).read_text(encoding="utf-8")))
    needed = dict.fromkeys(HEADERS["_core"] + HEADERS[module])
    includes = "".join(f"#include <logitkit/{name}>\n" for name in needed)
    declared, defined = OWN[module]
    ffi.cdef(declared)
    ffi.set_source(f"logitkit.{module}", includes + defined)
    return ffi


if __name__ == "__main__":
    describe(sys.argv[1], Path(sys.argv[2])).emit_c_code(sys.argv[3])
