"""Writes examples/data/gpt2.bin, the demo's rows. `./dev demo --remake-rows` runs it.

For each prompt the file holds PROMPT_SLOTS token ids as int32, padded in front with -1, and
GPT-2's next-token logits as float32, both little-endian. Each token's text follows, in id order,
as UTF-8 that ends in a zero byte. Characters that a terminal would act on are escaped.
"""

from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "openai-community/gpt2"
PROMPT_SLOTS = 16
PROMPTS = (
    "The Golden Gate Bridge is in San",
    "For breakfast I usually have",
    "Once upon a time, there was a",
    "It rained on Monday. It rained on Tuesday. It",
    "The best thing about the C language is its",
    "She opened the door and",
)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def main() -> None:
    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(MODEL, clean_up_tokenization_spaces=False)
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    pieces = []
    for prompt in PROMPTS:
        ids = tokenizer.encode(prompt)
        with torch.inference_mode():
            logits = model(torch.tensor([ids])).logits[0, -1].numpy()
        slots = np.pad(ids, (PROMPT_SLOTS - len(ids), 0), constant_values=-1)
        pieces += [slots.astype("<i4").tobytes(), logits.astype("<f4").tobytes()]
    pieces += [f"{printable(tokenizer.decode([i]))}\0".encode() for i in range(len(tokenizer))]
    path = Path(__file__).resolve().parents[1] / "examples" / "data" / "gpt2.bin"
    path.write_bytes(b"".join(pieces))


if __name__ == "__main__":
    main()
