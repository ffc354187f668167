"""Write the core library as logitkit.c and logitkit.h.

The headers come first, once each, and then the files of src/sources.txt. A backend brings its own
copy of src/simd/. Private names that clash get a suffix, and private macros end with their file.
"""

import argparse
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from .paths import ROOT

_SRC = ROOT / "src"
_PUBLIC = ROOT / "include" / "logitkit"

_TEXT = r"""/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""  # comments and literals
_INCLUDE = re.compile(r'^#include (?:"(.+)"|<logitkit/(.+)>).*\n', re.MULTILINE)
_MACRO = re.compile(r"^#define (\w+)", re.MULTILINE)
_LINKED = re.compile(
    r"^(?!static|SPECIALIZED|typedef|extern)\w[\w *]*[ *\n](lk_\w+)(?:\(|\[| =)", re.MULTILINE
)
_COMPACT = """
#if defined(LK_COMPACT)
#pragma GCC push_options
#pragma GCC optimize("Os", "fp-contract=off")
#endif
{}
#if defined(LK_COMPACT)
#pragma GCC pop_options
#endif
"""


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev single-file", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    folder = parser.parse_args(argv).folder
    try:
        write(folder)
    except OSError as error:
        parser.error(str(error))
    return 0


def write(folder: Path) -> None:
    seen = {_PUBLIC / "batch.h"}  # it needs OpenMP and hwloc
    public = _joined([_PUBLIC / "logitkit.h", *sorted(_PUBLIC.glob("*.h"))], seen)
    exported = set(re.findall(r"^LK_(?:API|CHECKED) [^(;]*\b(lk_\w+)\(", public, re.MULTILINE))

    sources = [_SRC / name for name in (_SRC / "sources.txt").read_text("utf-8").split()]
    headers = [header for source in sources for header in _shared_headers(source)]
    # This order lets compiler.h speak before the C library's first header.
    shared = _joined([_SRC / "base" / "compiler.h"], seen) + '#include "logitkit.h"\n'
    shared += _joined(headers, seen)
    code = ""
    for is_vector, units in itertools.groupby(_units(sources, shared, seen), lambda it: it[0]):
        text = "".join(text for _, text in units)
        code += text if is_vector else _COMPACT.format(text)
    internal = set(_LINKED.findall(code)) - exported
    code = _LINKED.sub(lambda found: "LK_INTERNAL " * (found[1] in internal) + found[0], code)

    licence = (ROOT / "LICENSE").read_text("utf-8").strip()
    folder.mkdir(parents=True, exist_ok=True)
    for name, text, symbols in (("h", public, exported), ("c", shared + code, internal)):
        template = (ROOT / "packaging" / f"single_file.{name}.in").read_text("utf-8")
        prefixed = "\n".join(f"#define {one} LK_PREFIXED({one})" for one in sorted(symbols))
        for key, value in {"licence": licence, "prefixed": prefixed, "code": text}.items():
            template = template.replace(f"@{key}@", value)
        file = folder / f"logitkit.{name}"
        if not file.exists() or file.read_text("utf-8") != template:  # or builds would start anew
            file.write_text(template, "utf-8")


def _resolve(include: re.Match[str], includer: Path) -> Path:
    if include[2]:
        return _PUBLIC / include[2]
    beside = includer.parent / include[1]
    return beside if beside.exists() else _SRC / include[1]


def _is_vector_code(file: Path) -> bool:
    return file.parent.name == "simd" or (file.parent / "vec.h").exists()


def _shared_headers(file: Path) -> Iterator[Path]:
    for include in _INCLUDE.finditer(file.read_text("utf-8")):
        header = _resolve(include, file)
        yield from _shared_headers(header) if _is_vector_code(header) else [header]


def _if_wanted(source: Path, text: str) -> str:
    """A source's text, under the condition on which src/parts.txt has it built."""
    path = source.relative_to(_SRC).as_posix()
    lines = re.findall(r"(?m)^(\w+) (.*)", (_SRC / "parts.txt").read_text("utf-8"))
    macros = [
        f"LK_WITH_{part.upper()}"
        for part, patterns in lines
        if any(pattern in path for pattern in patterns.split())
    ]
    wanted = " || ".join(f"(defined({it}) ? {it} : LK_UNNAMED_PARTS)" for it in macros)
    return f"#if {wanted}{text}#endif\n" if macros else text


def _joined(files: list[Path], seen: set[Path]) -> str:
    """The text of the files and of what they include, without guards, unless it has been seen."""

    def text_of(file: Path) -> str:
        if file in seen:
            return ""
        seen.add(file)
        text = re.sub(
            r"(?s)#ifndef (\w+)\n#define \1\n(.*)#endif\n$", r"\2", file.read_text("utf-8")
        )
        text = _INCLUDE.sub(lambda include: text_of(_resolve(include, file)), text)
        return f"\n/* ==== {file.relative_to(ROOT).as_posix()} ==== */\n{text}"

    return re.sub(r"\n{3,}", "\n\n", "".join(map(text_of, files)))


def _units(sources: list[Path], shared: str, seen: set[Path]) -> Iterator[tuple[bool, str]]:
    """Each backend (True), and each other file, as text that can follow the ones before it."""

    def unit_of(file: Path) -> str:
        return file.parent.name + ("" if _is_vector_code(file) else f"_{file.stem}")

    def place_of(file: Path) -> tuple[bool, bool, str, bool]:
        """The system's headers come last, so that their macros reach no other code. A backend's
        headers come with its kernels.c, which no smaller build leaves out."""
        asks_system = file.stem in ("posix", "windows", "x86", "arm")
        return asks_system, _is_vector_code(file), unit_of(file), file.stem != "kernels"

    taken = _declared(shared) | set(_MACRO.findall(shared))
    # These macros name a backend's functions, so they must be spelt out before the renaming.
    tables = re.findall(r"(?m)^#define (LK_\w+_TABLE) ((?:.*\\\n)*.*)", shared)
    for unit, files in itertools.groupby(sorted(sources, key=place_of), unit_of):
        included = set(seen)
        text = "".join(_if_wanted(file, _joined([file], included)) for file in files)
        for name, table in tables:
            text = text.replace(name, re.sub(r" *\\\n", "\n", table))
        names = _declared(text)
        text = _renamed(text, taken & (names | set(_MACRO.findall(text))), unit)
        taken |= names
        text += "".join(f"#undef {name}\n" for name in sorted(set(_MACRO.findall(text))))
        yield (_SRC / unit).is_dir(), text


def _declared(text: str) -> set[str]:
    """The private functions, variables, types and enumerators at file scope."""
    code = re.sub(rf"(?s){_TEXT}", "", text)
    code = re.sub(r"(?m)^#(?:.*\\\n)*.*", "", code)
    code = re.sub(r"\( ?\*(?:const )?(\w+)[^()]*\)(?=\()", r"\1", code)  # pointers to functions
    enums = ",".join(re.findall(r"(?m)^(?:typedef )?enum[\w ]*{([^}]*)}", code))
    nested = 1
    while nested:
        code, nested = re.subn(r"\([^(){}]*\)|{[^(){}]*}|\[[^][(){}]*\]", "@", code)
    code = re.sub(r"=[^;]*", "", code).replace("__attribute__@", "")
    names = re.findall(r"(\w+)\s*[@;,]", code) + re.findall(r"(?:^|,)\s*([A-Za-z]\w*)", enums)
    return {name for name in names if not re.match(r"lk_|LK_|_|(struct|union|enum)$", name)}


def _renamed(text: str, names: set[str], suffix: str) -> str:
    def rename(token: re.Match[str]) -> str:
        return f"{token[0]}_{suffix}" if token[0] in names else token[0]

    return re.sub(rf"(?s){_TEXT}|#include <.*?>|(?:\.|->)?\w+", rename, text)
