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
        "cpu.h",
        "stages.h",
        "trace.h",
        "kernels.h",
        "methods.h",
        "head.h",
        "cache.h",
        "score.h",
        "watermark.h",
        "save.h",
        "request.h",
        "shard.h",
    ],
    "_batch": ["batch.h"],
}

CALLBACKS = """
extern "Python" bool on_progress(void *context, double done);
extern "Python" bool on_decode(void *context, const int32_t *tokens, size_t n, size_t position,
                               float *hidden, float *logits);
extern "Python" bool on_transform(void *context, float *logits, size_t n);
extern "Python" bool on_all_gather(void *context, const void *mine, void *all, size_t size);
extern "Python" lk_status on_stage(void *context, lk_survivor_list *survivors);
"""

GLUE = Path(__file__).parent / "logitkit" / "_binding"


def declarations(header: str) -> str:
    """A header without what needs a preprocessor. The compiler fills in each `...`."""
    header = re.sub(r"(?s)#ifdef __cplusplus.*?#endif", "", header)
    # cffi knows only integers.
    header = re.sub(r"(?m)^#(?!define LK_(?!SIZE_ONE)\w+ (\d|\(LK_SIZE_ONE)).*$", "", header)
    header = re.sub(r"(?m)^(#define \w+) \(.*$", r"\1 ...", header)
    return re.sub("LK_(API|CHECKED) ", "", header)


def glue_of(module: str) -> str:
    return (GLUE / f"{module.lstrip('_')}_glue.c").read_text(encoding="utf-8")


def types_of(module: str) -> str:
    return "".join(re.findall(r"(?ms)^typedef .*?^} \w+;\n", glue_of(module)))


def describe(module: str, include: Path) -> cffi.FFI:
    ffi = cffi.FFI()
    if module != "_core":
        ffi.include(describe("_core", include))
    for name in HEADERS[module]:
        ffi.cdef(declarations((include / "logitkit" / name).read_text(encoding="utf-8")))
    needed = dict.fromkeys(HEADERS["_core"] + HEADERS[module])
    includes = "".join(f"#include <logitkit/{name}>\n" for name in needed)
    includes += "" if module == "_core" else types_of("_core")
    glue = glue_of(module)
    ffi.cdef(types_of(module))
    ffi.cdef("".join(f"{head};" for head in re.findall(r"(?m)^static ([^{;]*){", glue)))
    ffi.cdef(CALLBACKS if module == "_core" else "")
    ffi.set_source(f"logitkit.{module}", includes + glue)
    return ffi


if __name__ == "__main__":
    describe(sys.argv[1], Path(sys.argv[2])).emit_c_code(sys.argv[3])
