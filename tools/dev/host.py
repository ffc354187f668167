"""What this machine can run."""

import platform
from pathlib import Path

X86_64 = platform.machine() in ("x86_64", "amd64")
ARM64 = platform.machine() in ("aarch64", "arm64")
AVX512 = ("avx512f", "avx512bw", "avx512dq", "avx512vl")


def has(*features: str) -> bool:
    """Whether Linux lists these CPU features: an opinion independent of the library's own."""
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and set(features) <= set(cpuinfo.read_text().split())


def runs_avx2() -> bool:
    return has("avx2", "fma", "f16c")


def runs_avx512() -> bool:
    return has(*AVX512)
