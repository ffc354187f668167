"""The backend that a new process chooses, on this CPU and on QEMU's older ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from .. import cmocka, host, meson, shell
from ..outcomes import Outcome, expect, skipped

PACKAGES = (*cmocka.PACKAGES, "qemu-user")

PROBE = "tests/kernels/probe"
# These run all parts of the library, so an instruction that leaked out of its backend faults.
# One CPU for each vector backend is enough: the oldest that runs it.
_WORKLOAD = [
    "api/step",
    "api/kernels",
    "api/stages",
    "api/edits",
    "faults/flags",
    "kernels/accuracy",
    "kernels/cpu",
]


@dataclass(frozen=True)
class Cpu:
    name: str
    backends: tuple[str, ...]
    features: str
    runs_workload: bool = False


_SSE = ("scalar", "portable")
_OLDER = (
    Cpu("core2duo", ("scalar",), ""),
    Cpu("Nehalem", _SSE, "sse4.2 popcnt", runs_workload=True),
    Cpu("SandyBridge", _SSE, "sse4.2 popcnt avx"),
    Cpu("Haswell", (*_SSE, "avx2"), "sse4.2 popcnt avx fma f16c avx2", runs_workload=True),
    Cpu("Haswell,-xsave", _SSE, "sse4.2 popcnt"),  # where XGETBV faults
)


def check() -> Iterator[Outcome]:
    probe = meson.build("native", cmocka.OPTIONS, targets=[PROBE]) / PROBE
    yield from choices_on_this_cpu([probe])
    if not host.X86_64:
        yield skipped("older x86 CPUs", "this machine's build is for another architecture")
        return
    programs = cmocka.build("native", only=_WORKLOAD)
    for cpu in _OLDER:
        emulator = ["qemu-x86_64", "-cpu", cpu.name]
        yield from choices(cpu, [*emulator, probe])
        if not cpu.runs_workload:
            continue
        env = {"LOGITKIT_TEST_BACKEND": cpu.backends[-1], "LOGITKIT_TEST_SCALE": "0.01"}
        for outcome in cmocka.run(programs, env=env, emulator=emulator):
            yield replace(outcome, name=f"{cpu.name}: {outcome.name}")


def choices_on_this_cpu(probe: shell.Command) -> Iterator[Outcome]:
    return choices(_this_cpu(), probe)


def _this_cpu() -> Cpu:
    runs = {
        "scalar": True,
        "portable": host.has("sse4_2", "popcnt"),
        "avx2": host.runs_avx2(),
        "avx512": host.runs_avx512(),
        "neon": host.ARM64,
    }
    x86 = ("sse4.2", "popcnt", "avx", "fma", "f16c", "avx2", *host.AVX512)
    features = " ".join(name for name in x86 if host.has(name.replace(".", "_")))
    return Cpu(
        "this CPU", tuple(name for name in runs if runs[name]), "neon" if host.ARM64 else features
    )


def choices(cpu: Cpu, probe: shell.Command) -> Iterator[Outcome]:
    """LOGITKIT_BACKEND wins if the CPU can run what it names, and the best backend otherwise."""
    for override in (None, "", "auto", "scalar", "portable", "avx2", "avx512", "neon", "AVX2"):
        setting = "-uLOGITKIT_BACKEND" if override is None else f"LOGITKIT_BACKEND={override}"
        done = shell.attempt(["env", setting, *probe])
        chosen = override if override in cpu.backends else cpu.backends[-1]
        wanted = [chosen, " ".join(cpu.backends), cpu.features]
        yield expect(
            f"{cpu.name} chooses {chosen} when LOGITKIT_BACKEND is {override!r}",
            done.returncode == 0 and done.stdout.splitlines() == wanted,
            f"wanted {wanted}, got status {done.returncode} and\n{done.stdout}{done.stderr}",
        )
