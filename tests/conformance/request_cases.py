"""Seeded requests to llama-server and vLLM, and a small tokenizer that both sides can load."""

import json
import random

from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Tokenizer
from transformers import PreTrainedTokenizerFast

_MERGES = 600  # of GPT-2's: few enough for a whole row in each case
STOP = "<|endoftext|>"
_TEXTS = (
    "the",
    " the",
    " and then",
    "ing",
    "\n",
    ":",
    "é",
    "語",
    STOP,
    f"a{STOP}",
    "<think>",
    "7 ",
)
_START_TAGS = ("<think>", " in the")
_END_TAGS = ("</think>", " of a", STOP, "")


def tokenizer():
    """GPT-2's with fewer merges. Its stop token is special, and its other added ones are not."""
    whole = Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json"))
    parts = json.loads(whole.to_str())
    model = parts["model"]
    model["merges"] = model["merges"][:_MERGES]
    model["vocab"] = {piece: i for piece, i in model["vocab"].items() if i < 256 + _MERGES}
    small = Tokenizer.from_str(json.dumps(parts | {"added_tokens": []}))
    small.add_tokens([AddedToken(STOP, special=True), "<think>", "</think>"])
    return PreTrainedTokenizerFast(tokenizer_object=small, eos_token=STOP)


class Maker(random.Random):
    """Each field's values are mostly usual ones, and else edges, nulls or values out of range."""

    def __init__(self, seed, words):
        super().__init__(seed)
        self._vocab = len(words)
        self.markers = [
            words.encode(tag, add_special_tokens=False) for tag in (*_START_TAGS, *_END_TAGS)
        ]
        texts = [token for text in _TEXTS for token in words.encode(text, add_special_tokens=False)]
        self.likely = sorted({*texts, *self.sample(range(self._vocab), 12)})

    def _real(self, least, greatest, *edges):
        usual = round(self.uniform(least, greatest), 3)
        return self.choice(edges) if self.random() < 0.25 else usual

    def _whole(self, least, greatest, *edges):
        return self.choice(edges) if self.random() < 0.25 else self.randint(least, greatest)

    def _some(self, of, least=0, most=3):
        return [self.choice(of) for _ in range(self.randint(least, most))]

    def _fields(self, values, share):
        chosen = [item for item in values.items() if self.random() < share]
        self.shuffle(chosen)
        return {name: None if self.random() < 0.1 else value for name, value in chosen}

    def _common(self):
        return {
            "temperature": self._real(0.3, 2, 0, 0, 1, -1, 0.005, 2.5),
            "top_k": self._whole(1, 60, 0, -1, -5, 10**6),
            "top_p": self._real(0.3, 1, 0, 1, 1.5, -0.5),
            "min_p": self._real(0, 0.3, 0, 1, 1.5, -0.5),
            "frequency_penalty": self._real(-1, 2, 0, 2.5),
            "presence_penalty": self._real(-1, 2, 0, -2.5),
            "seed": self._whole(0, 2**31, -1, 2**32 - 1),
            "user": "not about sampling",
        }

    def _llama_bias(self):
        tokens = self._some([*self.likely, *_TEXTS, *_TEXTS], most=4)
        pairs = [[token, self._real(-4, 4, False, 0, -150)] for token in tokens]
        return pairs if self.random() < 0.5 else {str(token): bias for token, bias in pairs}

    def _samplers(self):
        names = {"k": "top_k", "p": "Top-P", "m": "minp", "y": "typ_p", "t": "temperature"}
        names |= {"x": "xtc", "s": "top_n_sigma", "a": "adaptive_p", "e": "penalties", "d": "dry"}
        letters = self.sample("kpmytxsa", self.randint(0, 8))
        for edit in "de":
            if self.random() < 0.7:
                letters.insert(0 if self.random() < 0.9 else len(letters), edit)
        return "".join(letters) if self.random() < 0.5 else [names[one] for one in letters]

    def for_llama_cpp(self, share):
        values = self._common() | {
            "typical_p": self._real(0.2, 1, 0, 1, 1.5, -0.5),
            "top_n_sigma": self._real(0.5, 3, -1, 0),
            "xtc_probability": self.choice([0, 1, 1.5, -1]),  # each side has its own coin
            "xtc_threshold": self._real(0.02, 0.3, 0.7, 1.5),
            "dynatemp_range": self._real(0, 0.25, 0, -1),
            "dynatemp_exponent": self._real(0.3, 2, 0, 1),
            "min_keep": self._whole(0, 5, 0, -1),
            "mirostat": self.choice([0, 0, 0, 0, 1, 2, 3, -1]),
            "mirostat_tau": self._real(2, 4, 5, 0),
            "mirostat_eta": self._real(0, 0.5, 0),
            "adaptive_target": self._real(0, 1, -1, -5, 1.5),
            "adaptive_decay": self._real(0, 0.99, 0, 1),
            "repeat_penalty": self._real(0.8, 1.8, 1, 1, 0),
            "repeat_last_n": self._whole(1, 40, 0, 0, -1, 10**6),
            "dry_multiplier": self._real(0.2, 2, 0, 0, -1),
            "dry_base": self._real(1, 2, 0, 0.5, 1),
            "dry_allowed_length": self._whole(1, 4, 1, 0),
            "dry_penalty_last_n": self._whole(1, 40, 0, -1, 10**6),
            "dry_sequence_breakers": self._some(["\n", ":", " the", "ing", "n t", STOP]),
            "samplers": self._samplers(),
            "logit_bias": self._llama_bias(),
        }
        return self._fields(values, share)

    def llama_cpp_request(self):
        """With the fields that the server has no default for, or that its chat route adds."""
        request = self.for_llama_cpp(self.choice([0.1, 0.25, 0.5]))
        request |= self._fields({"ignore_eos": self.random() < 0.7}, 0.2)
        if self.random() < 0.4:
            request["reasoning_budget_tokens"] = self._whole(0, 8, -1)
            request["reasoning_budget_start_tag"] = self.choice(_START_TAGS)
            request["reasoning_budget_message"] = self.choice(["", " So:", f" é{STOP[:3]}"])
            if self.random() < 0.7:
                request["reasoning_budget_end_tags"] = self._some(_END_TAGS)
            if self.random() < 0.5:
                request["reasoning_budget_end_tag"] = self.choice(_END_TAGS)
        return request

    def vllm_defaults(self):
        """Those that its server takes from a model."""
        values = self._common() | {"repetition_penalty": self._real(0.8, 1.8, 1)}
        values["stop_token_ids"] = self._some(self.likely)
        del values["seed"]
        return {name: x for name, x in self._fields(values, 0.2).items() if x is not None}

    def vllm_request(self):
        loops = {"max_pattern_size": self._whole(3, 9, 0), "min_count": self._whole(2, 5, 0)}
        loops["min_pattern_size"] = self._whole(1, 3, 0)
        values = self._common() | {
            "seed": self._whole(0, 2**31, -1, -2, 2**32 - 1, 2**63 - 1, -(2**63)),
            "repetition_penalty": self._real(0.8, 1.8, 1, 0),
            "logit_bias": {str(x): self._real(-9, 9, 500, -500) for x in self._some(self.likely)},
            "allowed_token_ids": self._some(self.likely, least=1),
            "bad_words": self._some([*_TEXTS, " ", " then", ""]),
            "stop_token_ids": self._some(self.likely),
            "min_tokens": self._whole(0, 9, 0, -1),
            "ignore_eos": self.random() < 0.5,
            "thinking_token_budget": self._whole(0, 99, -1, -2),
            "repetition_detection": {name: x for name, x in loops.items() if self.random() < 0.85},
        }
        return self._fields(values, self.choice([0.1, 0.25, 0.5]))
