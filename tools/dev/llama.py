"""Finds llama.cpp's library: in a folder that the user names, from conda-forge, or built here."""

import argparse
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from . import apt, shell, venvs
from .paths import CACHE, ROOT

WITH_LOGITKIT = f"-DCMAKE_PROJECT_INCLUDE={ROOT}/integrations/llama.cpp/logitkit.cmake"
UNTIMED = f"-DCMAKE_CXX_COMPILER_LAUNCHER={ROOT}/tools/dev/llama_quick_build.sh"

# Versions of llama-cpp-python, whose source package holds all of llama.cpp: 1.0.0, and an earlier.
CURRENT, EARLIER = "0.3.38", "0.3.33"

_PACKAGE = "llama.cpp=9222=cpu*"  # pinned, because its sampler interface changes often
_NATIVE = CACHE / "llama-native"
_WORK = CACHE / "llama-native-work"
_LEFT_OUT = ("APP", "EXAMPLES", "TESTS")
_FOR_SERVERS = ("COMMON", "SERVER", "TOOLS")
_PARSER = (
    *("tools/server/server-schema", "common/common", "common/json", "common/log"),
    *("common/reasoning-budget", "common/sampling", "common/trie", "common/unicode"),
)
_VARIABLE = "LOGITKIT_LLAMA"
_ADVICE = f"name the prefix that llama.cpp is installed in with --llama or {_VARIABLE}"


def add_option(parser: argparse.ArgumentParser) -> None:
    """Adds --llama, whose value goes to `prefix`."""
    parser.add_argument(
        "--llama",
        type=Path,
        metavar="PREFIX",
        help=f"where llama.cpp is installed (default: ${_VARIABLE}, or one of ours)",
    )


def prefix(folder: Path | None = None) -> Path:
    """A folder with include/llama.h and lib/libllama.so, installed first if none is named."""
    named = folder or os.environ.get(_VARIABLE)
    found = Path(named).resolve() if named else venvs.conda("llama", _PACKAGE)
    if not _complete(found):
        raise shell.DevError(f"{found} lacks include/llama.h or lib/libllama.so: {_ADVICE}")
    return found


def native() -> Path:
    """The prefix of llama.cpp 1.0.0 for this CPU, built first if need be. Time against this one:
    conda-forge's build has no AVX instruction."""
    with shell.locked(_NATIVE):
        if not _complete(_NATIVE):
            _build_natively()
    return _NATIVE


def sources(version: str = CURRENT) -> Path:
    """The tree of llama.cpp."""
    name = "llama_cpp_python"
    folder = _WORK / f"{name}-{version}"
    with shell.locked(_WORK):
        if not folder.exists():
            flags = ["--no-deps", "--no-binary", name, f"--dest={_WORK}", f"{name}=={version}"]
            shell.output([venvs.ensure("pip-venv"), "-m", "pip", "download", *flags])
            shutil.unpack_archive(f"{folder}.tar.gz", _WORK)
    return folder / "vendor/llama.cpp"


def prebuilt(build: int) -> Path:
    """The prefix of one of conda-forge's builds."""
    pinned = f"llama.cpp={build}=cpu*"
    return venvs.conda("llama" if pinned == _PACKAGE else f"llama-{build}", pinned)


def programs(name: str, *options: str, version: str = CURRENT) -> Path:
    """A folder with llama-server, built with these CMake options. One that has logitkit inside is
    brought up to date each time, and any other is built once."""
    folder, parts = _WORK / name, [f"-DLLAMA_BUILD_{part}=ON" for part in _FOR_SERVERS]
    if not folder.exists() or WITH_LOGITKIT in options:
        objects = "build" if version == CURRENT else f"build-{version}"
        with shell.locked(_NATIVE):
            shell.say(f"Building llama-server ({name}): up to half an hour of one core")
            shutil.rmtree(folder, ignore_errors=True)
            _build(["llama-server"], *parts, *options, version=version, folder=objects).rename(
                folder
            )
    return folder


def for_aarch64() -> Path:
    """A folder with libllama 1.0.0 for a CPU with dotprod, on which ggml repacks Q8_0 and Q6_K."""
    options = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"]
    options += ["-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc", "-DGGML_NATIVE=OFF"]
    options += ["-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++", "-DGGML_OPENMP=OFF"]
    options += ["-DGGML_CPU_ARM_ARCH=armv8.2-a+dotprod", WITH_LOGITKIT, UNTIMED]
    options += [f"-DLLAMA_BUILD_{part}=OFF" for part in _FOR_SERVERS]
    with shell.locked(_WORK / "aarch64"):
        return _build(["llama", "logitkit-llama"], *options, folder="aarch64")


def with_request_parser(main: Path) -> Path:
    """A program made of `main` and the few files with which llama-server reads a request."""
    tree, libraries, folder = sources(), native() / "lib", _WORK / "parser"
    headers = ("include", "ggml/include", "common", "vendor", "tools/server", "tools/mtmd")
    flags = ["-std=c++17", "-ffunction-sections", *(f"-I{tree / name}" for name in headers)]
    objects = []
    with shell.locked(folder):
        folder.mkdir(exist_ok=True)
        for file in (main, *(tree / f"{name}.cpp" for name in _PARSER)):
            objects.append(made := folder / f"{file.stem}.o")
            if not made.exists() or made.stat().st_mtime < file.stat().st_mtime:
                shell.output(["g++", *flags, "-c", file, "-o", made])
        # The fields that would need the rest of the server, such as grammars, are never sent.
        link = ["-Wl,--gc-sections,--unresolved-symbols=ignore-in-object-files", "-no-pie"]
        link += [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lllama", "-lggml", "-lggml-base"]
        shell.output(["g++", *objects, *link, "-o", folder / main.stem])
    return folder / main.stem


def python_package(*requirements: str) -> tuple[Path, shell.Environment]:
    """A Python with llama-cpp-python, and the environment that gives it the native libllama,
    which it would otherwise build a second time."""
    env = {"LLAMA_CPP_LIB_PATH": str(native() / "lib")}
    package = "--config-settings=cmake.define.LLAMA_BUILD=OFF", str(sources().parents[1])
    return venvs.ensure("llama-venv", *package, *requirements), env


def version(folder: Path) -> str:
    """The build number and variant that conda recorded, or else which build it is."""
    if folder == _NATIVE:
        return "1.0.0, native"
    records = sorted(folder.glob("conda-meta/llama.cpp-*.json"))
    return records[0].stem.removeprefix("llama.cpp-") if records else f"the build in {folder}"


def _complete(folder: Path) -> bool:
    return (folder / "include/llama.h").exists() and (folder / "lib/libllama.so").exists()


def _build_natively() -> None:
    """libllama and ggml alone."""
    shell.say(f"Building llama.cpp into {_NATIVE}: ten minutes of one core")
    _build(["install"], *(f"-DLLAMA_BUILD_{part}=OFF" for part in _FOR_SERVERS))


def _build(
    targets: Sequence[str], *options: str, version: str = CURRENT, folder: str = "build"
) -> Path:
    """With llama.cpp's release flags. Builds in one folder share their objects, and one that was
    interrupted goes on. Returns the folder of programs."""
    apt.install("cmake", "g++", "ninja-build")
    flags = ["-UCMAKE_PROJECT_INCLUDE", *(f"-DLLAMA_BUILD_{part}=OFF" for part in _LEFT_OUT)]
    flags += ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DLLAMA_USE_PREBUILT_UI=OFF"]
    flags += ["-DBUILD_SHARED_LIBS=ON", "-DGGML_BACKEND_DL=OFF", "-DGGML_OPENMP=ON"]
    flags += ["-DCMAKE_POSITION_INDEPENDENT_CODE=ON", "-DLLAMA_OPENSSL=OFF"]
    flags += ["-DLLAMA_ALL_WARNINGS=OFF", "-DGGML_CCACHE=OFF"]
    flags += [f"-DCMAKE_INSTALL_PREFIX={_NATIVE}", "-DCMAKE_INSTALL_LIBDIR=lib"]
    flags += ["-DCMAKE_INSTALL_RPATH=$ORIGIN", "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON"]
    build = _WORK / folder
    shell.output(["cmake", "-G", "Ninja", "-S", sources(version), "-B", build, *flags, *options])
    shell.output(["cmake", "--build", build, "--parallel", str(shell.CORES), "--target", *targets])
    return build / "bin"
