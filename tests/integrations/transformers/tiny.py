"""Tiny random models of transformers' architectures, from their default configs."""

import copy
import re

import pytest
import tokenizers
import torch
import transformers

VOCAB = 320


# The most that an integer of a config may be, by the first pattern that matches its whole key.
_LIMITS = {
    r"num_kv_shared_layers": 0,
    r"n_group|topk_group|(mamba_)?n_groups|first_k_dense_replace|(num_)?query_groups": 1,
    r"mamba_n_heads|num_filters|(moe_)?(num|n)_(local_|routed_|zero_)?experts": 4,
    r"(.*_)?(heads|n_head)|num_experts_per_tok(en)?|moe_(top)?_?k|top_k_experts": 2,
    r"rotary_dim|(mamba_)?chunk_size": 8,
    r"qk_head_dim|upsample_groups|codebook_dim|adapter_in_dim|condition_dim|latent_size": 32,
    r".*head_dim|d_kv|kv_channels|.*lora_rank|.*(d_state|state_size|d_head)|.*per_layer_input": 16,
    r"(moe|shared|expert).*(intermediate|hidden)_size": 16,
    r".*(intermediate_size|ffn_dim|ffn_hidden_size).*|d_ff|dff|[nd]_inner|mlp_dim": 64,
    r".*(hidden_size|hidden_dim|(embed|emb|embedding|proj|projection|output)_dim)": 32,
    r"d_model|d_embed|n_embd|dim|embedding_size|(lru_)?width|n_state": 32,
}
# What some default configs leave unset, though their models need it.
_UNSET = {"num_experts_per_tok": 2, "n_routed_experts": 4, "n_shared_experts": 1, "head_dim": 16}
_UNSET |= {"vocabulary_map": {"<image>": 300}, "num_key_value_heads": 2, "image_token_index": 300}
_UNSET |= {"decoder_start_token_id": 1, "sliding_window": 64}
_MUSIC = {"text_encoder": {"model_type": "t5"}, "audio_encoder": {"model_type": "encodec"}}
_PARTS = {"musicgen": _MUSIC | {"decoder": {}}}
_DEPTH = r"(.*_)?(num_(hidden_|decoder_|encoder_)?layers|n_layers?|(en|de)coder_layers|depth)"


def _changes(config, layers, derive):
    """Small sizes for a config's dict, and special tokens inside the small vocabulary.

    With `derive`, only what changes is given, so that the config works out the rest anew.
    """
    depths = [value for key, value in config.items() if re.fullmatch(_DEPTH, key)]
    small = {}
    for key, value in config.items():
        new = _UNSET.get(key) if value is None else value
        if key == "per_layer_config":
            continue
        if isinstance(value, dict) and (
            "model_type" in value or key.endswith(("_config", "rope_parameters"))
        ):
            new = _changes(value, layers, derive and key != "rope_parameters")
        elif isinstance(value, list) and len(value) in depths and len(value) > layers:
            new = value if derive else value[:layers]
        elif key.endswith("_token_id") and isinstance(value, list):
            new = [token % VOCAB for token in value]
        elif type(value) is int and key.endswith(("_token_id", "_token_index")):
            new = value if value < VOCAB else VOCAB - 1 - value % 97
        elif key in ("vision_feature_layer", "index_layers") and isinstance(value, list):
            new = list(range(layers))[: len(value)]
        elif key == "codebook_size" and value == 1024:  # MusicGen's decoder has 2,048 tokens
            new = 2048
        elif key == "mrope_section":
            new = [2, 3, 3]
        elif type(value) is int and "vocab_size" in key:
            new = VOCAB if value > 5000 else value
        elif type(value) is int:
            limits = {**_LIMITS, _DEPTH: layers}.items()
            new = min(value, next((n for each, n in limits if re.fullmatch(each, key)), value))
        if not derive or new != value or key == "model_type":
            small[key] = new
    return small


def build(name, layers=2, derive=False, **changes):
    """The class of this name. It skips the test if this version of transformers has none."""
    if not hasattr(transformers, name):
        pytest.skip(f"transformers {transformers.__version__} has no {name}")
    kind = getattr(transformers, name)
    usual = kind.config_class(**copy.deepcopy(_PARTS.get(kind.config_class.model_type, {})))
    sizes = _changes(usual.to_dict(), layers, derive)
    config = kind.config_class.from_dict(sizes | changes)
    with torch.device("meta"):
        if (size := kind(copy.deepcopy(config)).num_parameters()) > 100e6:
            raise ValueError(f"it would still have {size:,} weights")
    torch.manual_seed(0)
    model = kind(config).eval()
    for name, buffer in model.named_buffers():
        if "codebook.embed" in name:  # with its zeros, all tokens would sound alike
            buffer.normal_()
    for module in model.modules():  # the sections of a head of the usual size would not fit
        if hasattr(module, "mrope_section") and hasattr(module, "inv_freq"):
            third, rest = divmod(len(module.inv_freq), 3)
            module.mrope_section = [third, third, third + rest]
    return model


def llama(**changes):
    return build("LlamaForCausalLM", **changes)


def ids(*tokens):
    input_ids = torch.tensor([tokens])
    return {"input_ids": input_ids, "attention_mask": torch.ones_like(input_ids)}


def listed(output):
    """The tensors of any output of `generate`, as lists."""
    if isinstance(output, torch.Tensor):
        return output.nan_to_num().tolist()
    if isinstance(output, dict):
        return listed([*output.values()])
    return [listed(each) for each in output] if isinstance(output, list | tuple) else None


def state(model):
    """All that `enable`, a call and `disable` must leave as it was."""
    configs = [model.config.to_dict(), copy.deepcopy(vars(model.generation_config))]
    return type(model), configs, [sorted(vars(each)) for each in model.modules()]


def pipeline(model, **settings):
    """Its tokenizer reads token 5 as "w5"."""
    words = tokenizers.models.WordLevel({f"w{token}": token for token in range(VOCAB)}, "w3")
    splitting = tokenizers.Tokenizer(words)
    splitting.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    special = {"pad_token": "w0", "bos_token": "w1", "eos_token": "w2"}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=splitting, **special)
    return transformers.pipeline("text-generation", model=model, tokenizer=tokenizer, **settings)
