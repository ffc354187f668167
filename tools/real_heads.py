"""Save real models' heads and hidden states, for benchmarks and conformance runs.

For each model this writes a folder of float32 files:
  weights.npy, bias.npy     the head; the bias only if the model has one
  tuning.npy                states that tune an index
  prose.npy, code.npy, languages.npy
                            states of other text, to run on
  chat.npy                  for a chat model, the states of its own replies, to run on

Tuning reads the docstrings of some standard modules, the code of others, and Django's messages in
three languages; a chat model also answers some requests. The runs read Python's language reference,
yet other modules, and eight other languages, and answer other requests.
"""

import argparse
import importlib
import inspect
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import polib
import torch
import transformers

from tools.real_rows import LOADERS, MODELS, prose

HEADS = (
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai-community/gpt2",
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/xlm-roberta-base",
)
PASSAGE = 66  # tokens
PASSAGES = 8  # of each kind of text
EVERY = 3  # a state is kept, and for a masked model a token masked, at every third place
REPLY = 64  # tokens, at most
TUNING_REQUESTS = (
    "How do vaccines work?",
    "Write a short poem about winter.",
    "Give me a recipe for pancakes.",
    "Write a SQL query that counts orders by customer.",
    "I have a job interview tomorrow. Any advice?",
    "Who was Napoleon?",
    "What is 15% of 240? Show your steps.",
    "Suggest a name for a bakery, and say why.",
)
REQUESTS = (
    "Why is the sky blue?",
    "Tell me a story about a lighthouse keeper.",
    "Write a Python function that reverses a string.",
    "Plan a weekend in Lisbon for me.",
    "Write an email to my landlord about a broken heater.",
    "What is the difference between a stock and a bond?",
    "My laptop is slow. What can I do?",
    "Summarize the plot of Hamlet.",
    "How do I train for a first 5 km run?",
    "Explain recursion to a child.",
    "Hi! How are you today?",
    "List three causes of the First World War.",
)


def docstrings(*modules: str) -> str:
    return "\n".join(" ".join(str(importlib.import_module(m).__doc__).split()) for m in modules)


def code(*modules: str) -> str:
    return "\n".join(inspect.getsource(importlib.import_module(m))[4000:12000] for m in modules)


def messages(*languages: str) -> str:
    """The same amount of each language's longer messages."""
    texts = []
    for language in languages:
        catalog = files("django") / "conf" / "locale" / language / "LC_MESSAGES" / "django.po"
        entries = polib.pofile(str(catalog))
        texts.append(" ".join(e.msgstr for e in entries if len(e.msgid) > 40)[:1000])
    return "\n".join(texts)


def texts() -> dict[str, list[str]]:
    return {
        "tuning": [
            docstrings("turtle", "mailbox", "smtplib", "heapq", "random", "calendar", "wave"),
            code("shutil", "fractions", "zipfile", "queue"),
            messages("it", "uk", "ko"),
        ],
        "prose": [prose()],
        "code": [code("argparse", "statistics", "json.decoder", "threading")],
        "languages": [messages("de", "fr", "es", "ru", "zh_Hans", "ja", "ar", "tr")],
    }


def passages(tokenizer: Any, text: str) -> torch.Tensor:
    ids = tokenizer(text, add_special_tokens=False, verbose=False).input_ids
    starts = np.linspace(0, len(ids) - PASSAGE, PASSAGES, dtype=int)
    return torch.tensor([ids[start : start + PASSAGE] for start in starts])


def states(kind: str, model: Any, tokenizer: Any, parts: Iterable[str]) -> Any:
    """What the model passes to its head, which has been taken out."""
    ids = torch.cat([passages(tokenizer, text) for text in parts])
    if kind == "masked":
        ids[:, 0], ids[:, -1] = tokenizer.cls_token_id, tokenizer.sep_token_id
        ids[:, 1::EVERY] = tokenizer.mask_token_id
    return model(ids).logits[:, 1::EVERY].flatten(0, 1).numpy()


def reply_states(model: Any, tokenizer: Any, requests: Iterable[str]) -> Any:
    """The states from which the model draws its replies, under chat settings."""
    chats = [[{"role": "user", "content": request}] for request in requests]
    tokenizer.padding_side = "left"
    prompts = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    seen: list[torch.Tensor] = []
    head = model.get_output_embeddings()
    torch.manual_seed(0)
    with head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][:, -1])):
        settings = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}
        ids = model.generate(**prompts, do_sample=True, max_new_tokens=REPLY, **settings)
    stops = (ids[:, -len(seen) :] == tokenizer.eos_token_id).int()
    return torch.stack(seen, dim=1)[stops.cumsum(1) == stops].numpy()


def save_model(repository: str, folder: Path) -> None:
    kind = MODELS[repository]
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    model = LOADERS[kind].from_pretrained(repository, dtype=torch.float32).eval()
    head = model.get_output_embeddings()
    chats = {"tuning": TUNING_REQUESTS, "chat": REQUESTS} if tokenizer.chat_template else {}
    found = {name: [reply_states(model, tokenizer, asked)] for name, asked in chats.items()}
    head.forward = lambda hidden: hidden
    for name, parts in texts().items():
        found.setdefault(name, []).append(states(kind, model, tokenizer, parts))

    folder.mkdir(parents=True, exist_ok=True)
    for name, arrays in found.items():
        np.save(folder / f"{name}.npy", np.concatenate(arrays))
    if head.bias is not None:
        np.save(folder / "bias.npy", head.bias.detach().numpy())
    np.save(folder / "weights.npy", head.weight.detach().numpy())
    print(f"{folder.name}: a head of {head.out_features} by {head.in_features}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="where to write; saved models are skipped")
    parser.add_argument("--models", nargs="+", choices=HEADS, default=HEADS)
    args = parser.parse_args()

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for repository in args.models:
        folder = args.folder / repository.split("/")[1]
        if not (folder / "weights.npy").exists():
            save_model(repository, folder)


if __name__ == "__main__":
    main()
