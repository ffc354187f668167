"""cpu.h against Google's cpu_features, PyTorch's cpuinfo and Linux, here and on QEMU's models."""

import os
import re
from collections import defaultdict
from pathlib import Path

import pytest

from tests.builds import qemu
from tests.support import host
from tools.dev import meson, shell
from tools.dev.paths import CACHE, ROOT

_PROGRAM = ("-Iinclude", "tests/c/cpu/peers.c")
_PEERS = ("-lcpu_features", "-lcpuinfo")
# Our names for the peers', where they differ by more than underscores.
_OURS = {"sse3": "pni", "fma3": "fma", "bmi": "bmi1", "neonrdm": "asimdrdm", "neondot": "asimddp"}
_OURS["neonfp16arith"] = "asimdhp"

on_x86 = pytest.mark.skipif(not host.X86_64, reason="these are x86-64's, or emulated from there")


def _known(source):
    return re.findall(r'(?m)^    {"([\w.]+)",', (ROOT / "src/cpu" / source).read_text())


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    program = tmp_path_factory.mktemp("peers") / "native"
    ours = [meson.NATIVE.make(f"src/{it}") for it in ("batch/liblogitkit-batch.a", "liblogitkit.a")]
    needs = ("-fopenmp", "-lhwloc", "-lm")
    shell.output(["cc", "-DWITH_BATCH", *_PROGRAM, *ours, *_PEERS, *needs, "-o", program])
    return program


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    target, program = qemu.ARM64, tmp_path_factory.mktemp("peers") / "arm"
    target.build()  # unpacks the libraries
    usr = CACHE / target.name / "usr"
    folders = [f"-idirafter{usr}/include", f"-L{usr}/lib/{target.triplet}"]
    ours = ["-Isrc", "src/cpu/arm.c", "src/cpu/features.c"]
    shell.output([f"{target.triplet}-gcc", *folders, *_PROGRAM, *ours, *_PEERS, "-o", program])
    return program


def _answers(*command):
    answers = defaultdict(dict)
    for who, name, value in re.findall(r"(\S+) (\S+) (.*)", shell.output(command)):
        answers[who][name] = value.strip()
    return answers


def _agree(answers, source, peers=("cpu_features", "cpuinfo")):
    """Returns our answers, once the peers have given the same for all that they know too."""
    ours = dict.fromkeys(_known(source), "0") | answers["logitkit"]
    names = {name.replace("_", ""): name for name in ours} | _OURS
    for peer in peers:
        theirs = {names.get(name.replace("_", "")): it for name, it in answers[peer].items()}
        theirs.pop(None, None)
        assert len(theirs) >= 7
        assert {name: ours[name] for name in theirs} == theirs, peer
    return ours


def test_this_cpu(native):
    source = "x86.c" if host.X86_64 else "arm.c"
    ours = _agree(_answers(native), source)
    shown = set(Path("/proc/cpuinfo").read_text().split()) & set(_known(source))
    assert shown and [name for name in shown if ours[name] != "1"] == []


@on_x86
def test_these_cores_and_caches(native):
    if len(os.sched_getaffinity(0)) < os.cpu_count():
        pytest.skip("cpuinfo also counts the CPUs that this process may not use")
    answers = _answers(native, "cores")
    assert len(answers["cpuinfo"]) == 2 and answers["logitkit"] == answers["cpuinfo"]


@on_x86
@pytest.mark.parametrize(
    "cpu", ["SandyBridge", "Haswell", "Icelake-Server", "Snowridge", "EPYC-Rome", "max"]
)
def test_an_emulated_x86(native, cpu):
    _agree(_answers("qemu-x86_64", "-cpu", cpu, native), "x86.c")


@on_x86
@pytest.mark.parametrize("cpu", ["core2duo", "Nehalem", "phenom"])
def test_an_emulated_x86_without_xsave(native, cpu):
    """There cpu_features reads /proc/cpuinfo, which under QEMU is still the real CPU's."""
    _agree(_answers("qemu-x86_64", "-cpu", cpu, native), "x86.c", peers=["cpuinfo"])


@on_x86
@pytest.mark.parametrize(
    ("cpu", "expected"),
    {
        "cortex-a53": {"vendor": "ARM", "name": "Cortex-A53", "asimddp": "0", "sve_bits": "0"},
        "cortex-a72": {"name": "Cortex-A72", "family": "65", "model": str(0xD08)},
        "cortex-a76": {"name": "Cortex-A76", "asimddp": "1"},
        "neoverse-n1": {"name": "Neoverse-N1", "asimdhp": "1", "i8mm": "0"},
        "a64fx": {"vendor": "Fujitsu", "name": "A64FX", "sve_bits": "512", "sve2": "0"},
        "max,sve-default-vector-length=32,sme-default-vector-length=64": {
            "sve_bits": "256",
            "sme": "1",
            "sme_bits": "512",
        },
        "max,sve=off,sme=off": {"bf16": "1", "sme": "0", "sve_bits": "0", "sme_bits": "0"},
    }.items(),
)
def test_an_emulated_arm(arm, cpu, expected):
    ours = _agree(_answers(*qemu.ARM64.emulator, "-cpu", cpu, arm), "arm.c")
    assert {name: ours[name] for name in expected} == expected
