"""Writes a tiny model with random weights: tiny.py ARCHITECTURE OUTPUT [tied]. It needs gguf."""

import itertools
import string
import sys

import gguf
import numpy as np

VOCAB, WIDTH, HEADS, LAYERS, RANK = 8192, 256, 4, 2, 24


def add_vocabulary(writer):
    letters = string.ascii_lowercase
    words = ("".join(word) for n in (1, 2, 3) for word in itertools.product(letters, repeat=n))
    pieces = ["▁", *(start + word for word in words for start in ("", "▁"))]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *pieces][:VOCAB]
    kinds = gguf.TokenType
    types = [kinds.UNKNOWN, *[kinds.CONTROL] * 2, *[kinds.BYTE] * 256]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([-float(i) for i in range(VOCAB)])
    writer.add_token_types(types + [kinds.NORMAL] * (VOCAB - len(types)))


def lm_head(random):
    """Like a trained one, it has a few strong directions. Bytes, which are seldom text, lose."""
    strong = random.normal(size=(VOCAB, RANK)) @ random.normal(size=(RANK, WIDTH)) / RANK**0.5
    rows = 0.25 * strong + 0.06 * random.normal(size=(VOCAB, WIDTH))
    rows[:259] *= 0.05
    return rows


def in_each_layer(*names):
    return [f"blk.{layer}.{name}" for layer in range(LAYERS) for name in names]


def weights(architecture, random, tied):
    """gemma2 has a soft cap, granite a scale and phi2 a bias."""
    phi, gemma = architecture == "phi2", architecture == "gemma2"
    yield "token_embd.weight", lm_head(random)
    if not tied:
        yield "output.weight", lm_head(random)
    norms = ["attn_norm", *([] if phi else ["ffn_norm"])]
    norms += ["post_attention_norm", "post_ffw_norm"] if gemma else []
    norms = ["output_norm", *in_each_layer(*norms)]
    biased = in_each_layer("attn_output", "ffn_up", "ffn_down")
    layers = biased + in_each_layer("attn_q", "attn_k", "attn_v", *([] if phi else ["ffn_gate"]))
    for name in norms:  # mixed signs keep a tied model from repeating its last token
        yield f"{name}.weight", random.choice([-1.0, 1.0], WIDTH)
    for name in layers:
        yield f"{name}.weight", random.normal(size=(WIDTH, WIDTH)) / WIDTH**0.5
    if phi:
        yield "output.bias", random.normal(size=VOCAB)
        for name in (*norms, *biased):
            yield f"{name}.bias", np.zeros(WIDTH)


def add_projector(writer, random):
    """LLaVA's, for images of 16 by 16 pixels."""
    writer.add_string("clip.projector_type", "mlp")
    writer.add_bool("clip.has_vision_encoder", True)
    sizes = {
        "image_size": 16,
        "patch_size": 8,
        "block_count": LAYERS,
        "attention.head_count": HEADS,
    }
    sizes |= dict.fromkeys(["embedding_length", "feed_forward_length", "projection_dim"], WIDTH)
    for name, size in sizes.items():
        writer.add_uint32(f"clip.vision.{name}", size)
    writer.add_float32("clip.vision.attention.layer_norm_epsilon", 1e-5)
    for name in "mean", "std":
        writer.add_array(f"clip.vision.image_{name}", [0.5] * 3)
    layers = in_each_layer("attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down")
    shapes = {"v.class_embd": WIDTH, "v.position_embd.weight": (5, WIDTH)}
    shapes["v.patch_embd.weight"] = (WIDTH, 3, 8, 8)
    for name in (*(f"v.{layer}" for layer in layers), "mm.0", "mm.2"):
        shapes |= {f"{name}.weight": (WIDTH, WIDTH), f"{name}.bias": WIDTH}
    for name in in_each_layer("ln1", "ln2"):
        shapes |= {f"v.{name}.weight": WIDTH, f"v.{name}.bias": WIDTH}
    for name, shape in shapes.items():
        dtype = np.float16 if "patch" in name else np.float32
        writer.add_tensor(name, random.normal(size=shape, scale=0.1).astype(dtype))


def add_model(writer, random, architecture, tied):
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_eps(1e-5)
    writer.add_layer_norm_rms_eps(1e-5)
    if architecture == "granite":
        writer.add_logit_scale(1.25)
    add_vocabulary(writer)
    for name, values in weights(architecture, random, tied):
        writer.add_tensor(name, values.astype(np.float32))


def main(architecture, output, tied=False):
    writer, random = gguf.GGUFWriter(output, architecture), np.random.default_rng(1)
    if architecture == "clip":
        add_projector(writer, random)
    else:
        add_model(writer, random, architecture, tied)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
