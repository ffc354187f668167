"""The backend that a new process chooses, on this CPU and on QEMU's older ones."""

import pytest

from tests.support import host, programs
from tools.dev import meson

_SSE = ("scalar", "portable")
_OLDER = {
    "core2duo": (("scalar",), ""),
    "Nehalem": (_SSE, "sse4.2 popcnt"),
    "SandyBridge": (_SSE, "sse4.2 popcnt avx"),
    "Haswell": ((*_SSE, "avx2"), "sse4.2 popcnt avx fma f16c avx2"),
    "Haswell,-xsave": (_SSE, "sse4.2 popcnt"),  # where XGETBV faults
}
# Together these run all parts of the library.
_TOUR = (
    "step/seeded kernels/float64 step/stages step/edits library/flags kernels/accuracy cpu/choice"
)

on_x86 = pytest.mark.skipif(not host.X86_64, reason="this build is for another architecture")


def test_the_choice_on_this_cpu():
    host.check_choices([meson.NATIVE.make(host.PROBE)])


@on_x86
@pytest.mark.parametrize("cpu", _OLDER)
def test_the_choice_on_an_older_cpu(cpu):
    host.check_choices(["qemu-x86_64", "-cpu", cpu, meson.NATIVE.make(host.PROBE)], *_OLDER[cpu])


@on_x86
@programs.each(*_TOUR.split())
@pytest.mark.parametrize(("cpu", "backend"), [("Nehalem", "portable"), ("Haswell", "avx2")])
def test_a_backend_on_its_oldest_cpu(cpu, backend, c_test):
    """It must have no instruction that this CPU lacks."""
    emulated = {"wrapper": f"qemu-x86_64 -cpu {cpu}", "LOGITKIT_TEST_BACKEND": backend}
    c_test(meson.NATIVE, scale=0.01, **emulated)
