"""Writes the C source of an extension module, with cffi, from the public headers themselves.

usage: declare.py MODULE INCLUDE_FOLDER OUTPUT
"""

import re
import sys
from pathlib import Path

import cffi

HEADERS = {"_core": ["logitkit.h", "methods.h"], "_batch": ["batch.h"]}


def declarations(header: str) -> str:
    """A header without what needs a preprocessor. The compiler fills in each `...`."""
    header = re.sub(r"(?s)#ifdef __cplusplus.*?#endif", "", header)
    header = re.sub(r"(?m)^#(?!define LK_\w+ [\d(]).*$", "", header)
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
    ffi.set_source(f"logitkit.{module}", includes)
    return ffi


if __name__ == "__main__":
    describe(sys.argv[1], Path(sys.argv[2])).emit_c_code(sys.argv[3])
