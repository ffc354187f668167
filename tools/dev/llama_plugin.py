"""The plug-in for llama.cpp, and tiny models to try it on."""

import hashlib
from pathlib import Path

from . import meson, shell, venvs
from .llama_models import quantize
from .paths import CACHE, ROOT

TESTS = ROOT / "tests/integrations/llama_cpp/plugin"
TARGET = "integrations/llama.cpp/plugin/liblogitkit-llama.so"


def preloaded(cache: Path, build: meson.Build = meson.NATIVE) -> dict[str, str]:
    """The environment that loads the plug-in, and keeps its indexes in this folder."""
    return {"LD_PRELOAD": str(build.make(TARGET)), "LLAMA_CACHE": str(cache)}


def tiny_model(architecture: str = "llama", head: str = "q8_0", tied: bool = False) -> Path:
    """One with random weights, whose LM head has this type. "clip" is a projector for those."""
    script = TESTS / "tiny.py"
    version = hashlib.sha256(script.read_bytes()).hexdigest()[:8]
    path = CACHE / "gguf" / f"tiny-{version}-{architecture}-{head}{'-tied' * tied}.gguf"
    with shell.locked(path.parent):
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            floats, made = path.with_suffix(".f32"), path.with_suffix(".unfinished")
            python = venvs.ensure("gguf-venv", "gguf")
            shell.output([python, script, architecture, floats, *["tied"] * tied])
            if architecture != "clip":
                quantize(floats, made, "Q4_0", head)
                made.replace(floats)
            floats.replace(path)
    return path


def program(folder: Path, headers: list[Path], libraries: Path, compiler: str = "cc") -> Path:
    """tests/integrations/llama_cpp/plugin/program.c, linked with the libllama in `libraries`."""
    made = folder / "program"
    flags = [flag for path in headers for flag in ("-idirafter", str(path))]
    flags += [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lllama", "-lggml", "-lggml-base"]
    shell.output([compiler, "-O1", "-pthread", TESTS / "program.c", *flags, "-o", made])
    return made


def run_both(command: shell.Command, env: shell.Environment) -> str:
    """The log of a program with the plug-in, which must print what it does without."""
    stock = shell.attempt(command, env={"LOGITKIT_SAMPLER": "stock"})
    ours = shell.attempt(command, env=env)
    if stock.returncode or ours.returncode or stock.stdout != ours.stdout:
        raise shell.DevError(f"{command}:\n{stock.stdout}\n{ours.stdout}\n{ours.stderr[-2000:]}")
    return ours.stderr
