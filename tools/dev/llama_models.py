"""Real models as GGUF files, made with llama.cpp's own converter and llama-quantize."""

import tempfile
from pathlib import Path

from . import llama, shell, venvs
from .paths import CACHE

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2, DISTILGPT2 = "openai-community/gpt2", "distilbert/distilgpt2"

# The converter refuses GPT-2's files on the hub, which hold attention masks beside the weights.
_SAVE_ANEW = """
import sys
from transformers import AutoModelForCausalLM, AutoTokenizer
for kind in AutoModelForCausalLM, AutoTokenizer:
    kind.from_pretrained(sys.argv[1]).save_pretrained(sys.argv[2])
"""


def model(repository: str = SMOLLM2, kind: str = "Q4_0", head: str = "") -> Path:
    """The model in one of llama-quantize's types. `head` overrides the type of its LM head."""
    name = "-".join(filter(None, (repository.partition("/")[2], kind, head)))
    path = CACHE / "gguf" / f"{name}.gguf"
    floats = None if kind == "F16" or path.exists() else model(repository, "F16")
    with shell.locked(path.parent):
        if not path.exists():
            shell.say(f"Making {path}")
            path.parent.mkdir(exist_ok=True)
            made = path.with_suffix(".unfinished")
            if floats:
                quantize(floats, made, kind, head)
            else:
                _convert(repository, made)
            made.replace(path)
    return path


def quantize(source: Path, target: Path, kind: str, head: str = "") -> None:
    types = ["--output-tensor-type", head, "--token-embedding-type", head] if head else []
    shell.output([llama.prefix() / "bin/llama-quantize", *types, source, target, kind, "1"])


def _convert(repository: str, target: Path) -> None:
    python = venvs.peers("sentencepiece", "torch", "transformers")
    with tempfile.TemporaryDirectory() as folder:
        shell.output([python, "-c", _SAVE_ANEW, repository, folder])
        converter = llama.sources() / "convert_hf_to_gguf.py"
        shell.output([python, converter, folder, "--outtype=f16", "--outfile", target])
