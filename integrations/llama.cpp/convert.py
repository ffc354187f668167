"""Converts SmolLM2-135M-Instruct, GPT-2 or distilgpt2 from Hugging Face to a GGUF file.

llama.cpp's own converter knows every model, but comes only with its sources.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

# Each model's repository, and llama.cpp's name for the way that it splits text.
_MODELS = {
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm"),
    "gpt2": ("openai-community/gpt2", "gpt-2"),
    "distilgpt2": ("distilbert/distilgpt2", "gpt-2"),
}
_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
# The type of the layers, and of the head. llama.cpp's own Q4_0 of SmolLM2 has such a head too,
# because its 576 columns do not fill the blocks of Q6_K.
_TYPES = {"q4_0": ("Q4_0", "Q8_0"), "q8_0": ("Q8_0", "Q8_0"), "f16": ("F16", "F16")}

_Weights = Iterator[tuple[str, torch.Tensor]]


def _add_gpt2_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["n_ctx"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_block_count(config["n_layer"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])


def _add_llama_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, splitter: str) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def _interleave_halves(weight: torch.Tensor, head_size: int) -> torch.Tensor:
    """transformers rotates a head's two halves together, and llama.cpp its neighbouring rows."""
    return weight.unflatten(0, (-1, 2, head_size // 2)).transpose(1, 2).reshape(weight.shape)


def _llama_weights(folder: Path, config: dict[str, Any]) -> _Weights:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for source, weight in load_file(folder / "model.safetensors").items():
        rotated = source.endswith(("q_proj.weight", "k_proj.weight"))
        name = names.get_name(source, (".weight",))
        yield name, _interleave_halves(weight, head_size) if rotated else weight


def _gpt2_weights(folder: Path, config: dict[str, Any]) -> _Weights:
    """Its layers' matrices are stored transposed, beside attention masks that are no weights."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    for source, weight in load_file(folder / "model.safetensors").items():
        if not source.endswith(".attn.bias"):
            name = names.get_name(
                f"transformer.{source.removeprefix('transformer.')}", (".weight", ".bias")
            )
            yield name, weight.t().contiguous() if name.startswith("blk.") else weight


def _add_weights(writer: gguf.GGUFWriter, weights: _Weights, kind: str) -> None:
    layers, head = _TYPES[kind]
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{layers}"])
    for name, weight in weights:
        values = weight.float().numpy()
        if values.ndim == 1 or name.startswith("position_embd"):
            writer.add_tensor(name, values)
        else:
            stored = gguf.GGMLQuantizationType[layers if name.startswith("blk.") else head]
            writer.add_tensor(name, gguf.quantize(values, stored), raw_dtype=stored)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    parser.add_argument("--type", choices=_TYPES, default="q8_0", help="of the weights (q8_0)")
    parser.add_argument("--model", choices=_MODELS, default="smollm2", help="(smollm2)")
    arguments = parser.parse_args()
    output = arguments.output

    repository, splitter = _MODELS[arguments.model]
    (folder,) = {Path(hf_hub_download(repository, name)).parent for name in _FILES}
    config = json.loads((folder / "config.json").read_bytes())
    unfinished = output.with_name(output.name + ".part")
    add_shape, weights = {
        "llama": (_add_llama_shape, _llama_weights),
        "gpt2": (_add_gpt2_shape, _gpt2_weights),
    }[config["model_type"]]
    writer = gguf.GGUFWriter(unfinished, config["model_type"])
    writer.add_name(repository)
    add_shape(writer, config)
    _add_tokenizer(writer, folder, splitter)
    _add_weights(writer, weights(folder, config), arguments.type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(output)


if __name__ == "__main__":
    main()
