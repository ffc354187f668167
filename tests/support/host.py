"""What this machine can run, and the check that a process chooses its backend by that."""

import platform
from pathlib import Path

from tools.dev import shell

X86_64 = platform.machine() in ("x86_64", "amd64")
ARM64 = platform.machine() in ("aarch64", "arm64")
PROBE = "tests/c/cpu/probe"  # prints the chosen backend, all backends, and the CPU's features

# Linux's opinion, which is independent of the library's own.
_CPUINFO = Path("/proc/cpuinfo")
_HAS = set(_CPUINFO.read_text().replace("sse4_2", "sse4.2").split() if _CPUINFO.exists() else ())
_NEEDS = {
    "scalar": (),
    "portable": ("sse4.2", "popcnt"),
    "avx2": ("avx", "fma", "f16c", "avx2"),
    "avx512": ("avx512f", "avx512bw", "avx512dq", "avx512vl"),
}
_DECIDING = {"neon"}.union(*_NEEDS.values())  # c/cpu/test_peers.py checks the other features
BACKENDS = [name for name, needs in _NEEDS.items() if set(needs) <= _HAS] + ["neon"] * ARM64
FEATURES = "neon" if ARM64 else " ".join(f for fs in _NEEDS.values() for f in fs if f in _HAS)


def check_choices(probe, backends=BACKENDS, features=FEATURES, env=None):
    """LOGITKIT_BACKEND wins if the CPU can run what it names, and the best backend otherwise."""
    for override in (None, "", "auto", "scalar", "portable", "avx2", "avx512", "neon", "AVX2"):
        setting = "-uLOGITKIT_BACKEND" if override is None else f"LOGITKIT_BACKEND={override}"
        chosen = override if override in backends else backends[-1]
        printed = shell.output(["env", setting, *probe], env=env).splitlines()
        printed[-1] = " ".join(it for it in printed[-1].split() if it in _DECIDING)
        assert printed == [chosen, " ".join(backends), features], f"{setting}: {printed}"
