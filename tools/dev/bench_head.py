"""Time a step from the hidden state on real LM heads, beside computing every logit."""

from pathlib import Path

from . import apt, bench, heads, llama, shell, venvs
from .paths import ROOT


def _library() -> Path:
    apt.install(*bench.PACKAGES)
    ours, ggml = bench.BUILD.compile() / "src", llama.native()
    library = ours / "libbench-head.so"
    flags = ["-std=c11", "-O2", "-Wall", "-Wextra", "-shared", "-fPIC", "-fopenmp"]
    integration = ROOT / "integrations/llama.cpp"
    flags += [f"-I{ROOT / 'include'}", f"-I{integration}", f"-isystem{ggml / 'include'}"]
    link = [flag for lib in (ours, ggml / "lib") for flag in (f"-L{lib}", f"-Wl,-rpath,{lib}")]
    link += ["-llogitkit", "-lggml-cpu", "-lggml-base"]
    sources = [ROOT / "bench/head/steps.c", integration / "head/matmul.c"]
    sources.append(integration / "head/scorer.c")
    shell.output(["cc", *flags, *sources, "-o", library, *link])
    return library


def command() -> list[str | Path]:
    return [venvs.peers("numpy", "torch"), "-m", "bench.head", _library(), *heads.fetch()]


def main(argv: list[str]) -> int:
    return shell.attempt([*command(), *argv], capture=False).returncode
