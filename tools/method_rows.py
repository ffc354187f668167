"""Save the real rows that the methods with several rows are timed on, in real_rows.py's files.

They come in groups of 15, as the benchmark's methods.c reads them: gpt2 at five places in a row,
distilgpt2 at the first four of them, and six of gpt2's early layers at the first.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from .real_rows import TEXT_TOKENS, prose

GROUPS = 16
PASSAGE = 40
PLACES = 5
LAYERS = range(0, 12, 2)


def group(expert: Any, amateur: Any, passage: list[int]) -> torch.Tensor:
    ids = torch.tensor([passage])
    output = expert(ids, output_hidden_states=True, logits_to_keep=PLACES)
    early = torch.stack([output.hidden_states[layer][0, -PLACES] for layer in LAYERS])
    drafts = amateur(ids, logits_to_keep=PLACES).logits[0, :-1]
    return torch.cat([output.logits[0], drafts, expert.lm_head(expert.transformer.ln_f(early))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stem", type=Path, help="the files' path, without their suffixes")
    stem = parser.parse_args().stem

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    names = ("openai-community/gpt2", "distilbert/distilgpt2")
    expert, amateur = (transformers.AutoModelForCausalLM.from_pretrained(name) for name in names)
    text = transformers.AutoTokenizer.from_pretrained(names[0])(prose()).input_ids[:TEXT_TOKENS]
    starts = range(0, GROUPS * (len(text) // GROUPS), len(text) // GROUPS)
    rows = torch.cat([group(expert, amateur, text[i : i + PASSAGE]) for i in starts]).numpy()

    np.savetxt(f"{stem}.tokens.txt", text, fmt="%d")
    np.save(f"{stem}.npy", rows)


if __name__ == "__main__":
    main()
