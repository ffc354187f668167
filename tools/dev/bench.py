"""Build logitkit-bench and run it, with its targets marked. Most arguments go to it.

./dev bench                        every step that has a target
./dev bench chat 'lk_top_*' --sizes 32000,262144 --types f32,bf16
./dev bench --peers                with llama.cpp, vLLM, transformers and others, which it installs
"""

from pathlib import Path

from . import apt, llama, meson, shell, venvs, vllm

PACKAGES = (*apt.LIBRARY, "g++", "libbenchmark-dev", "libhwloc-dev")
BUILD = meson.Build("bench", {"bench": "true"})
_HIGHWAY = "1.4.0"


def program() -> list[str | Path]:
    apt.install(*PACKAGES)
    return [BUILD.make("bench/logitkit-bench")]


def with_peers() -> list[str | Path]:
    """The same program inside a Python that holds the peers."""
    apt.install(*PACKAGES)
    python = venvs.peers("numpy", "torch", "transformers", "xgrammar")
    vllm.install_timed()
    prefix = llama.native()
    highway = venvs.conda("highway", f"libhwy={_HIGHWAY}") / "lib/pkgconfig"
    options = {"bench": "true", "bench_llama": str(prefix), "pkg_config_path": str(highway)}
    library = meson.Build("bench-peers", options).make("bench/liblogitkit-bench-peers.so")
    versions = f"llama.cpp {llama.version(prefix)}, vLLM {vllm.TIMED}, Highway {_HIGHWAY}"
    return [python, "-m", "bench.steps.peers", library, versions]


def main(argv: list[str]) -> int:
    if {"-h", "--help"} & set(argv):
        print(__doc__, flush=True)
    command = with_peers() if "--peers" in argv else program()
    command += ["--targets", *(word for word in argv if word != "--peers")]
    return shell.attempt(command, capture=False).returncode
