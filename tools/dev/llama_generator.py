"""Builds and runs the generator of integrations/llama.cpp/ on a real model."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import llama, meson, shell, venvs
from .paths import CACHE, ROOT

SOURCES = ROOT / "integrations" / "llama.cpp"
TARGET = "integrations/llama.cpp/generate"
MODELS = {
    "q4_0": "SmolLM2-135M in Q4_0",
    "q8_0": "SmolLM2-135M in Q8_0",
    "f16": "SmolLM2-135M in f16",
    "gpt2": "GPT-2 in Q4_0",  # with a Q6_K head
}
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
    computed: float  # percent of the logits


def build(prefix: Path) -> Path:
    """The generator, linked against the llama.cpp in `prefix`."""
    return meson.Build("llama-generator", {"llama": str(prefix)}).make(TARGET)


def model(kind: str) -> Path:
    """One of MODELS or distilgpt2, converted first if need be."""
    gpt2 = kind.endswith("gpt2")
    path = CACHE / "gguf" / (f"{kind}-q4_0.gguf" if gpt2 else f"smollm2-135m-instruct-{kind}.gguf")
    with shell.locked(path.parent):
        if not path.exists():
            python = venvs.peers("gguf", "huggingface_hub", "numpy", "safetensors", "torch")
            shell.say(f"Converting a model from Hugging Face into {path}")
            path.parent.mkdir(exist_ok=True)
            made = path.with_suffix(".unfinished")
            options = [f"--model={kind}", "--type=f16"] if gpt2 else [f"--type={kind}"]
            shell.output([python, SOURCES / "convert.py", *options, made])
            if gpt2:  # only llama.cpp itself writes Q6_K
                whole = made.replace(path.with_suffix(".f16"))
                shell.output([llama.prefix() / "bin/llama-quantize", whole, made, "Q4_0"])
                whole.unlink()
            made.replace(path)
    return path


def run(program: Path, kind: str, ways: str, flags: str, prompt: str = PROMPT) -> dict[str, Run]:
    """Two or more ways of sampling, which take turns in one process."""
    options = [*(f"--sampler={way}" for way in ways.split()), *flags.split()]
    path = model(kind)
    done = shell.attempt([program, *options, f"--cache={path.parent}", path, prompt])
    times = _TIMES.findall(done.stderr)
    if done.returncode != 0 or not times:
        raise shell.DevError(f"{program} {' '.join(options)} failed\n{done.stderr}")
    texts = re.split(rf"(?m)^\[(?:{'|'.join(ways.split())})\]", done.stdout)[1:]
    computed = dict(re.findall(r"(\w+): computed ([\d.]+)%", done.stderr))
    return {
        way: Run(text, int(tokens), float(sampling), float(speed), float(computed.get(way, 100)))
        for text, (way, tokens, sampling, speed) in zip(texts, times, strict=True)
    }


def agree(runs: Mapping[str, Run], ways: str = "") -> bool:
    """Whether these ways, or else all, wrote the same text."""
    return len({runs[way].text for way in ways.split() or runs}) == 1
