"""Builds and runs the generator of integrations/llama.cpp/ on a real model."""

import re
from dataclasses import dataclass
from pathlib import Path

from . import meson, shell, venvs
from .paths import CACHE, ROOT

SOURCES = ROOT / "integrations" / "llama.cpp"
TARGET = "integrations/llama.cpp/generate"
CHAT = "--top_k=40 --top_p=0.95 --min_p=0.05 --temperature=0.8"
PROMPT = "Once upon a time, in a village by the sea,"

_TIMES = re.compile(
    r"(\w+): (\d+) tokens, ([\d.]+) us of sampling a token, ([\d.]+) tokens a second"
)


@dataclass(frozen=True)
class Run:
    text: str
    tokens: int
    sampling_us: float
    tokens_a_second: float


def build(prefix: Path) -> Path:
    """The generator, linked against the llama.cpp in `prefix`."""
    return meson.build("llama-generator", {"llama": str(prefix)}, targets=[TARGET]) / TARGET


def model(kind: str) -> Path:
    """SmolLM2-135M-Instruct in one of convert.py's types, converted first if need be."""
    path = CACHE / "gguf" / f"smollm2-135m-instruct-{kind}.gguf"
    with shell.locked(path.parent):
        if not path.exists():
            python = venvs.peers("gguf", "huggingface_hub", "numpy", "safetensors", "torch")
            shell.say(f"Converting a model from huggingface.co into {path}")
            path.parent.mkdir(exist_ok=True)
            shell.output([python, SOURCES / "convert.py", f"--type={kind}", path])
    return path


def run(program: Path, kind: str, ways: str, flags: str, prompt: str = PROMPT) -> dict[str, Run]:
    """Two or more ways of sampling, which take turns in one process."""
    options = [*(f"--sampler={way}" for way in ways.split()), *flags.split()]
    done = shell.attempt([program, *options, model(kind), prompt])
    times = _TIMES.findall(done.stderr)
    if done.returncode != 0 or not times:
        raise shell.DevError(f"{program} {' '.join(options)} failed\n{done.stderr}")
    texts = re.split(rf"(?m)^\[(?:{'|'.join(ways.split())})\]", done.stdout)[1:]
    return {
        way: Run(text, int(tokens), float(sampling), float(speed))
        for text, (way, tokens, sampling, speed) in zip(texts, times, strict=True)
    }
