"""Save real rows of logits, and real text as tokens, for benchmarks and conformance runs.

For each model this writes two files:
  NAME.npy          float32 rows, one for each position kept
  NAME.tokens.txt   the start of the text in the model's own tokens

The text is the prose of Python's language reference, from the standard library. Passages are
read in a fixed order, and the first 16 rows in each decade of nucleus size are kept.
"""

import argparse
import math
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import torch
import transformers

MODELS = {
    "openai-community/gpt2": "causal",
    "google/flan-t5-small": "seq2seq",
    "google-bert/bert-base-multilingual-cased": "masked",
    "FacebookAI/xlm-roberta-base": "masked",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "causal",
    "Qwen/Qwen2.5-0.5B": "causal",
}
LOADERS: dict[str, Any] = {
    "causal": transformers.AutoModelForCausalLM,
    "seq2seq": transformers.AutoModelForSeq2SeqLM,
    "masked": transformers.AutoModelForMaskedLM,
}
TEXT_TOKENS = 8448
ROWS_PER_DECADE = 16
DECADES = 4  # a nucleus of 1 to 9, of tens, of hundreds, and of 1,000 or more
PASSAGES = 160
PASSAGE_LENGTHS = (4, 24, 3, 12)  # short passages leave a model unsure, which gives broad rows


def prose() -> str:
    """Each distinct paragraph of running text, without code, tables or headings."""
    blocks = (block for name in sorted(topics) for block in topics[name].split("\n\n"))
    running = (block for block in blocks if re.match(r"[A-Z]", block) and len(block) > 200)
    return "\n".join(dict.fromkeys(" ".join(block.split()) for block in running))


def passage_rows(kind: str, model: Any, tokenizer: Any, passage: list[int]) -> torch.Tensor:
    """The rows at every third position of a passage."""
    rows: torch.Tensor
    if kind == "causal":
        rows = model(torch.tensor([passage])).logits[0, ::3]
    elif kind == "seq2seq":
        request = tokenizer("Write a sentence.", return_tensors="pt").input_ids
        rows = model(request, labels=torch.tensor([passage])).logits[0, ::3]
    else:
        ids = torch.tensor([tokenizer.cls_token_id, *passage, tokenizer.sep_token_id])
        ids[2:-1:3] = tokenizer.mask_token_id
        rows = model(ids[None]).logits[0, 2:-1:3]
    return rows


def candidate_rows(kind: str, model: Any, tokenizer: Any, text: list[int]) -> Iterator[Any]:
    for index in range(PASSAGES):
        start = index * (len(text) // PASSAGES)
        passage = text[start : start + PASSAGE_LENGTHS[index % len(PASSAGE_LENGTHS)]]
        yield from passage_rows(kind, model, tokenizer, passage).numpy()


def nucleus(row: Any) -> int:
    running = np.cumsum(np.exp(np.sort(row)[::-1].astype(np.float64) - row.max()))
    return int(np.searchsorted(running, 0.9 * running[-1])) + 1


def save_model(repository: str, folder: Path) -> None:
    kind = MODELS[repository]
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    model = LOADERS[kind].from_pretrained(repository, dtype=torch.float32).eval()
    text = tokenizer(prose(), add_special_tokens=False, verbose=False).input_ids[:TEXT_TOKENS]

    rows, kept = [], [0] * DECADES
    for row in candidate_rows(kind, model, tokenizer, text):
        decade = min(int(math.log10(nucleus(row))), DECADES - 1)
        if kept[decade] < ROWS_PER_DECADE:
            kept[decade] += 1
            rows.append(row.copy())
        if len(rows) == DECADES * ROWS_PER_DECADE:
            break

    name = repository.split("/")[1]
    np.savetxt(folder / f"{name}.tokens.txt", text, fmt="%d")
    np.save(folder / f"{name}.npy", np.stack(rows))
    print(f"{name}: {len(rows[0])} tokens; rows by decade of nucleus {kept}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="where to write; saved models are skipped")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    failed = False
    for repository in args.models:
        if (args.folder / f"{repository.split('/')[1]}.npy").exists():
            continue
        try:
            save_model(repository, args.folder)
        except OSError as error:
            print(f"{repository} could not be loaded: {error}", file=sys.stderr, flush=True)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
