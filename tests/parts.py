"""The parts of ./dev test, conform and harden: which tests each runs, and what it needs.

Parts start in this order. The slowest come early, so that the cores finish together. But `native`
is first, since others reuse its objects, and `transformers` leaves time for PyTorch's download.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from tests.builds import abi, qemu
from tests.support import host, pythons, sanitized
from tools.dev import bench, meson, wheel


@dataclass(frozen=True)
class Run:
    """One pytest."""

    paths: str  # under tests/, with spaces between them
    python: Callable = pythons.checkers
    label: str = ""  # tells it from the other runs of its part
    env: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Part:
    summary: str
    runs: Sequence[Run]
    packages: Sequence[str]  # Debian's
    download: Callable | None  # begun while those are being installed


def _part(summary, runs, *packages, download=None):
    """`runs` may be the paths of a single one. `packages` are beyond those of the C tests."""
    runs = [Run(runs)] if isinstance(runs, str) else runs
    return Part(summary, runs, (*meson.TEST_PACKAGES, *packages), download)


def _transformers(paths, versions):
    paths = " ".join(f"integrations/transformers/{path}" for path in paths)
    return [Run(paths, partial(pythons.with_transformers, version=it), it) for it in versions]


def _with_torch(paths, *also):
    return Run(paths, partial(pythons.with_torch, also=("transformers", *also)))


_ENGINES = ("binutils", "g++", "clang", "libomp-dev", "cmake", "git", "make")
_WASM = ("clang", "lld", "llvm", "wasi-libc", "libclang-rt-dev-wasm32", "nodejs")
_WINE = ("gcc-mingw-w64-x86-64-win32", "wine", "wine64") if host.X86_64 else ()
_ARM64 = () if host.ARM64 else qemu.ARM64.packages
_TIDY = (*bench.PACKAGES, "clang-tidy", "libomp-dev", *_ARM64)  # clang cannot read gcc's omp.h

_PYTHON = "python builds/test_wheel.py released/test_python_programs.py"
_PYTHON += " docs/test_python_snippets.py docs/test_tables.py"

TEST = {
    "native": _part("Every C test, on each backend that this CPU runs.", "c/test_native.py"),
    "sanitizers": _part(
        "Every C test under AddressSanitizer and UndefinedBehaviorSanitizer.",
        "c/test_sanitizers.py",
        *sanitized.PACKAGES,
    ),
    "tidy": _part(
        "clang-tidy, on every C file that a build compiles.", "lint/test_tidy.py", *_TIDY
    ),
    "transformers": _part(
        "The wheel inside transformers' generate, on tiny models, under three of its versions.",
        _transformers([""], [pythons.NEWEST_TRANSFORMERS])
        + _transformers(["test_settings.py", "test_seeds.py"], pythons.OLDER_TRANSFORMERS),
        *wheel.PACKAGES,
        download=pythons.fetch_transformers,
    ),
    "llama": _part(
        "The plug-in in a prebuilt llama-server: the same text for a seed.",
        "integrations/llama_cpp/test_plugin.py",
    ),
    "python": _part(
        "The wheel, installed in a clean environment: its tests, and the manual's Python.",
        [Run(_PYTHON, pythons.clean)],
        *wheel.PACKAGES,
    ),
    "neon": _part("The NEON backend, under QEMU.", "builds/test_neon.py", *_ARM64),
    "avx512": _part(
        "The AVX-512 backend through SIMDe, if this CPU lacks it.",
        "builds/test_avx512.py",
        "libsimde-dev",
    ),
    "vendored": _part(
        "Engines that build the library themselves, with a Makefile or CMake.",
        "builds/test_vendored.py",
        *_ENGINES,
    ),
    "parts": _part(
        "Smaller builds, which leave out parts and backends.", "builds/test_parts.py", *_ENGINES
    ),
    "languages": _part(
        "The examples in C++, Rust and JavaScript.",
        "builds/test_languages.py",
        *("g++", "bindgen", "rustc", *_WASM),
    ),
    "package": _part(
        "A release's tarball: built, installed, moved and linked.",
        "builds/test_package.py",
        *_ENGINES,
    ),
    "bench": _part("The benchmarks' answers, and their reports.", "bench", *bench.PACKAGES),
    "single-file": _part("The C tests on the generated logitkit.c.", "builds/test_single_file.py"),
    "windows": _part(
        "The digests and the cache under Wine; MSVC's paths compile.",
        "builds/test_windows.py",
        "clang",
        *_WINE,
    ),
    "wasm": _part("The digests and the kernels in WebAssembly.", "builds/test_wasm.py", *_WASM),
    "races": _part("Threads under ThreadSanitizer.", "c/test_races.py", *sanitized.PACKAGES),
    "dispatch": _part(
        "CPU detection and the choice of backend, on this CPU and on QEMU's.",
        "c/cpu/test_dispatch.py c/cpu/test_peers.py",
        *("qemu-user", "libcpu-features-dev", "libcpuinfo-dev", *_ARM64),
    ),
    "lint": _part(
        "clang-format, ruff and mypy; the planted faults match the code.",
        "lint/test_lint.py c/test_planted.py::test_an_entry_matches_the_code",
        "clang-format",
    ),
    "valgrind": _part("Every call under Valgrind.", "c/test_valgrind.py", "valgrind"),
    "subproject": _part(
        "The library as a meson subproject.", "builds/test_subproject.py", *_ENGINES
    ),
    "abi": _part(
        "The ABI against its baseline, and what the core asks of libc.",
        "builds/test_abi.py",
        *abi.PACKAGES,
    ),
    "released": _part(
        "Each release's C programs and stored files, on today's library.",
        "released/test_c_programs.py",
    ),
    "mpi": _part(
        "A row split over processes, under Open MPI.",
        "c/shard/test_mpi.py",
        "libopenmpi-dev",
        "openmpi-bin",
    ),
    "readme": _part(
        "The C code, links and paths in the README and the manual.",
        "docs/test_c_snippets.py docs/test_links.py",
        "g++",
    ),
    "builds": _part(
        "Flags and versions that would give other bits stop the build.",
        "builds/test_refusals.py",
        "clang",
    ),
}

CONFORM = {
    "samplers": _part(
        "Edited logits and probabilities, against transformers, llama.cpp and vLLM.",
        "conformance/test_samplers.py",
    ),
    "methods": _part(
        "Beam search and guidance on a real model, beside transformers.",
        "conformance/test_methods.py",
    ),
    "grammars": _part("Bitmasks from xgrammar and llguidance.", "conformance/test_grammars.py"),
    "watermark": _part("The watermark, against vLLM's.", "conformance/test_watermark.py"),
    "requests": _part(
        "Requests, against the parsers of llama-server and vLLM.",
        "conformance/test_requests.py",
        *(*wheel.PACKAGES, "cmake", "g++"),
    ),
    "head": _part(
        "Steps that skip real models' LM heads, against whole rows.", "c/head/test_real_heads.py"
    ),
    "python": _part(
        "The wheel beside PyTorch, on real models, and the manual's snippets that need one.",
        [_with_torch("integrations/pytorch docs/test_model_snippets.py", "matplotlib", "xgrammar")],
        *(*wheel.PACKAGES, "espeak-ng"),
    ),
    "python-git": _part(
        "The package's tests after each way to install: a git URL, an sdist, each Python.",
        [
            Run("python", pythons.from_git, "URL"),
            Run("python", pythons.from_sdist, "sdist"),
            *(
                Run("python", partial(pythons.clean, base=f"python3.{minor}"), f"3.{minor}")
                for minor in range(10, 15)
                if minor != sys.version_info.minor  # ./dev test runs this one
            ),
        ],
        *(*wheel.PACKAGES, "git"),
    ),
    "architectures": _part(
        "A tiny model of each of transformers' architectures; its older versions in full.",
        [
            _with_torch("integrations/transformers/sweep_architectures.py", "timm", "diffusers"),
            # ./dev test runs the other files under these versions.
            *_transformers(
                ["test_head.py", "test_host.py", "test_models.py"], pythons.OLDER_TRANSFORMERS
            ),
        ],
        *wheel.PACKAGES,
    ),
    "llama-engine": _part(
        "The C integration with llama.cpp, on two of its builds and a real model.",
        "integrations/llama_cpp/test_engine.py",
        "clang-tidy",
    ),
    "llama-server": _part(
        "One build of the plug-in in many builds of llama.cpp.",
        "integrations/llama_cpp/test_builds.py",
        *("cmake", "g++", "g++-aarch64-linux-gnu", "qemu-user"),
    ),
    "llama-python": _part(
        "The wheel inside llama-cpp-python, beside that package's own sampling.",
        [Run("integrations/llama_cpp_python", pythons.with_llama_cpp)],
        *wheel.PACKAGES,
    ),
}

_LONGER = {
    name: TEST[name].runs[0].paths
    for name in ("sanitizers", "neon", "native", "avx512", "single-file", "tidy", "valgrind")
}
_LONGER["parts"] = TEST["parts"].runs[0].paths
_LONGER["clang"] = (
    "builds/test_package.py::test_no_route_needs_telling_that_archives_are_all_there_is"
    " builds/test_subproject.py::test_from_a_git_url_and_then_from_a_folder[clang]"
)

HARDEN = {
    "fuzz": _part("Thirty minutes of fuzzing.", "fuzz/test_fuzz.py", *sanitized.PACKAGES),
    "builds": _part(
        "The same bits from other compilers, optimisation levels and architectures.",
        "builds/test_same_bits.py",
        *("clang", "lld", "llvm", *qemu.ARM32.packages, *qemu.S390X.packages, *_ARM64),
    ),
    "planted": _part("A test must catch each fault of c/planted.txt.", "c/test_planted.py"),
    "long": _part(
        "What ./dev test keeps short, five times as long and with nothing left out.",
        [Run(it, label=name, env={"LOGITKIT_TEST_SCALE": "5"}) for name, it in _LONGER.items()],
        *(*sanitized.PACKAGES, *_ENGINES, *_TIDY, "libsimde-dev", "valgrind"),
    ),
    "platforms": _part(
        "Every C test under Wine; the single file for macOS, musl and Windows on Arm.",
        "builds/test_platforms.py",
        *_WINE,
    ),
    "coverage": _part("The share of the branches that the C tests take.", "c/test_coverage.py"),
    "memory": _part(
        "Ten million steps, and the bounds on heap and stack.", "c/library/test_memory.py"
    ),
    "limits": _part("Each stated limit, and one past it.", "c/library/test_limits.py"),
}
