"""Converts SmolLM2-135M-Instruct from huggingface.co to a GGUF file.

llama.cpp's own converter knows every model, but comes only with its sources.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
# The type of the layers, and of the head. llama.cpp's own Q4_0 of this model has such a head too,
# because its 576 columns do not fill the blocks of Q6_K.
_TYPES = {"q4_0": ("Q4_0", "Q8_0"), "q8_0": ("Q8_0", "Q8_0"), "f16": ("F16", "F16")}


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_name(MODEL)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def _interleave_halves(weight: torch.Tensor, head_size: int) -> torch.Tensor:
    """transformers rotates a head's two halves together, and llama.cpp its neighbouring rows."""
    return weight.unflatten(0, (-1, 2, head_size // 2)).transpose(1, 2).reshape(weight.shape)


def _add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], kind: str) -> None:
    layers, head = _TYPES[kind]
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{layers}"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for source, weight in load_file(folder / "model.safetensors").items():
        rotated = source.endswith(("q_proj.weight", "k_proj.weight"))
        values = (_interleave_halves(weight, head_size) if rotated else weight).float().numpy()
        name = names[source.removesuffix(".weight")] + ".weight"
        if values.ndim == 1:
            writer.add_tensor(name, values)
        else:
            stored = gguf.GGMLQuantizationType[layers if name.startswith("blk.") else head]
            writer.add_tensor(name, gguf.quantize(values, stored), raw_dtype=stored)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    parser.add_argument("--type", choices=_TYPES, default="q8_0", help="of the weights (q8_0)")
    arguments = parser.parse_args()
    output = arguments.output

    (folder,) = {Path(hf_hub_download(MODEL, name)).parent for name in _FILES}
    config = json.loads((folder / "config.json").read_bytes())
    unfinished = output.with_name(output.name + ".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    _add_shape(writer, config)
    _add_tokenizer(writer, folder)
    _add_weights(writer, folder, config, arguments.type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(output)


if __name__ == "__main__":
    main()
