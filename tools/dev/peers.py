"""Installs and runs the comparisons of tests/conformance/."""

from pathlib import Path

from . import apt, llama, meson, rows, shell, venvs, vllm

SAMPLERS = ("transformers", "llama.cpp", "vllm")

# Pinned, because the differences that the docs list are those of this release.
_TRANSFORMERS = "transformers==5.27.1"


def python_for(peer: str) -> Path:
    """A Python that can load this peer, with real rows in the cache."""
    python = venvs.peers("numpy", "torch", _TRANSFORMERS)
    if peer == "llama.cpp":
        llama.prefix()
    elif peer == "vllm":
        vllm.install()
    elif peer != "transformers":
        venvs.peers(peer)
    if "gpt2" not in rows.saved():
        rows.fetch()
    return python


def library() -> Path:
    """Builds the shared library and returns its path."""
    apt.install(*apt.LIBRARY)
    return meson.Build("conform", {"default_library": "shared"}).compile() / "src/liblogitkit.so"


def compare(peer: str, module: str, *arguments: str) -> None:
    """Runs tests/conformance/<module>.py, which must succeed, and prints its report."""
    command: shell.Command = [python_for(peer), "-m", f"tests.conformance.{module}", *arguments]
    print(shell.output([*command, library()], env={"OMP_NUM_THREADS": "1"}))
