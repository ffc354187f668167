"""Renew the ABI baseline in abi/, and show what that changes."""

import argparse
import re
import shutil
import subprocess
from pathlib import Path

from tools.dev import apt, meson, shell
from tools.dev.paths import ROOT

PACKAGES = (*apt.LIBRARY, "libhwloc-dev", "abigail-tools", "binutils")
LIBRARIES = {"liblogitkit": "src", "liblogitkit-batch": "src/batch"}  # with their folders

_OPTIONS = {"buildtype": "debug", "sleef": "enabled", "batch": "enabled"}
_ONLY_THE_INTERFACE = (
    f"--headers-dir={ROOT / 'include' / 'logitkit'}",
    f"--suppressions={ROOT / 'abi' / 'hidden.suppr'}",
    "--drop-private-types",
    "--drop-undefined-syms",
    "--no-architecture",
    "--no-comp-dir-path",
    "--no-corpus-path",
    "--no-elf-needed",
    "--no-show-locs",
    "--type-id-style=hash",
)
_BROKE_OFF = 1 | 2  # bits of abidiff's status


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev abi", description=__doc__)
    parser.parse_args(argv)
    apt.install(*PACKAGES)
    dumps = {name: dump(build(name)) for name in LIBRARIES}
    for name, present in dumps.items():
        if baseline(name).exists():
            report = compare(baseline(name), present)
            print(report.stdout or f"{name} is unchanged")
            is_changed = compare(baseline(name), present, "--no-added-syms").returncode
            released = [int(it.read_text()) for it in ROOT.glob("tests/released/*/soversion")]
            if is_changed and soversion(present) in released:
                raise shell.DevError(f"this would break binaries that link {name}: raise soversion")
    for name, present in dumps.items():
        shutil.copyfile(present, baseline(name))
    return 0


def baseline(name: str) -> Path:
    return ROOT / "abi" / f"{name}.abi"


def soversion(dump: Path) -> int:
    return int(re.findall(r"soname='[^']*\.(\d+)'", dump.read_text())[0])


def build(name: str) -> Path:
    """The shared library, with the debugging information that describes its types."""
    return meson.Build("abi", _OPTIONS, {"CC": "gcc"}).compile() / LIBRARIES[name] / f"{name}.so"


def dump(library: Path) -> Path:
    described = library.with_suffix(".abi")
    flags = [word for flag in _ONLY_THE_INTERFACE for word in flag.split("=", 1)]
    shell.output(["abidw", *flags, "--out-file", described, library])
    return described


def compare(old: Path, new: Path, *flags: str) -> subprocess.CompletedProcess[str]:
    """The status is 0 if nothing differs."""
    report = shell.attempt(["abidiff", "--no-default-suppression", *flags, old, new], merge=True)
    if report.returncode & _BROKE_OFF:
        raise shell.DevError(f"abidiff failed:\n{report.stdout}")
    return report
