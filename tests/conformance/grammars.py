"""Generate under a real grammar engine's bitmasks, and compare with its own masking."""

import argparse
import ctypes
import json
import re
import sys
from importlib.metadata import version

import numpy as np
import torch
import transformers

from . import cases
from .ours import Sampler

_MODEL = "openai-community/gpt2"
_LONGEST_TEXT = 60  # tokens
_SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 12},
        "kind": {"enum": ["fruit", "tool", "word"]},
        "sizes": {"type": "array", "items": {"type": "boolean"}, "maxItems": 3},
    },
    "required": ["name", "kind", "sizes"],
    "additionalProperties": False,
}
_PATTERNS = (r"[0-9]{4}-[0-9]{2}-[0-9]{2}", r"[A-Z][a-z]{1,9}( [a-z]{1,9}){2,6}\.", r"yes|no|maybe")


class XGrammar:
    def __init__(self, tokenizer):
        import xgrammar

        self.module = xgrammar
        compiler = xgrammar.GrammarCompiler(
            xgrammar.TokenizerInfo.from_huggingface(tokenizer), max_threads=1
        )
        self.grammars = [
            *map(compiler.compile_regex, _PATTERNS),
            compiler.compile_json_schema(json.dumps(_SCHEMA), any_whitespace=False),
        ]
        self.bitmask = xgrammar.allocate_token_bitmask(1, len(tokenizer))

    def start(self, index):
        self.matcher = self.module.GrammarMatcher(self.grammars[index])

    def fill(self):
        self.matcher.fill_next_token_bitmask(self.bitmask)
        return self.bitmask[0].numpy()

    def masked(self, row):
        logits = torch.tensor(row)[None]
        self.module.apply_token_bitmask_inplace(logits, self.bitmask)
        return logits[0].numpy()

    def accept(self, token):
        return self.matcher.accept_token(token)


class LLGuidance:
    def __init__(self, tokenizer):
        import llguidance.hf
        import llguidance.numpy

        self.module, self.new_matcher = llguidance.numpy, llguidance.LLMatcher
        self.tokenizer = llguidance.hf.from_tokenizer(tokenizer)
        compact = {"whitespace_flexible": False}
        self.grammars = [
            *map(self.new_matcher.grammar_from_regex, _PATTERNS),
            self.new_matcher.grammar_from_json_schema(_SCHEMA, defaults=compact),
        ]
        self.bitmask = self.module.allocate_token_bitmask(1, len(tokenizer))

    def start(self, index):
        self.matcher = self.new_matcher(self.tokenizer, self.grammars[index])

    def fill(self):
        self.module.fill_next_token_bitmask(self.matcher, self.bitmask)
        return self.bitmask[0]

    def masked(self, row):
        logits = row[None].copy()
        self.module.apply_token_bitmask_inplace(logits, self.bitmask)
        return logits[0]

    def accept(self, token):
        return self.matcher.consume_token(token)


def _in_some_type(maker, row):
    """The row as float32, float16 or the bits of bfloat16, and those values as float32."""
    halves = (row.view(np.uint32) >> 16).astype(np.uint16)
    if maker.chance(0.1):
        return halves, (halves.astype(np.uint32) << 16).view(np.float32)
    stored = row.astype(np.float16) if maker.chance(0.1) else row
    return stored, stored.astype(np.float32)


def _generate(library, engine, real, seed, stop):
    """One text's tokens. Each step must equal a step on the row that the engine masked."""
    maker = cases.Maker("transformers", real, seed * cases.FULL_SIZE_EVERY, longest=None)
    maker.set("temperature", "top_k", "top_p", "min_p", share=0.4)
    [(matrix, _)] = real.values()
    tokens = []
    with Sampler(library, maker.case, seed) as sampler:
        while len(tokens) < _LONGEST_TEXT and stop not in tokens:
            stored, floats = _in_some_type(maker, np.array(maker.pick(matrix)))
            bitmask, u = engine.fill(), maker.rng.random()
            sampler.read(stored, bitmask)
            edited, probs, token = sampler.edited(), sampler.distribution(), sampler.sample(u)
            masked = engine.masked(floats)
            sampler.read(masked)
            checks = {
                "the masked rows differ": np.array_equal(edited, masked),
                "the probabilities differ": np.array_equal(probs, sampler.distribution()),
                "the draws differ": token == sampler.sample(u),
                "the grammar refused the token": engine.accept(token),
            }
            if failed := [name for name, holds in checks.items() if not holds]:
                sys.exit(f"text {seed}, step {len(tokens)}: {', '.join(failed)}")
            sampler.accept(token)
            tokens.append(token)
    return tokens


def _is_valid(index, text):
    if index < len(_PATTERNS):
        return re.fullmatch(_PATTERNS[index], text) is not None
    return list(json.loads(text, strict=False)) == _SCHEMA["required"]


def main():
    engines = {"xgrammar": XGrammar, "llguidance": LLGuidance}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=engines)
    parser.add_argument("library", help="the path of liblogitkit.so")
    parser.add_argument("--cases", type=int, default=10_000, help="bitmasks, at least")
    arguments = parser.parse_args()
    library = ctypes.CDLL(arguments.library)
    tokenizer = transformers.AutoTokenizer.from_pretrained(_MODEL)
    engine, real = engines[arguments.peer](tokenizer), {"gpt2": cases.real_rows()["gpt2"]}

    masks = texts = finished = 0
    while masks < arguments.cases:
        index = texts % len(engine.grammars)
        engine.start(index)
        tokens = _generate(library, engine, real, texts, tokenizer.eos_token_id)
        if tokens[-1] == tokenizer.eos_token_id:
            finished += 1
            if not _is_valid(index, text := tokenizer.decode(tokens[:-1])):
                sys.exit(f"text {texts} is outside its grammar: {text!r}")
        masks, texts = masks + len(tokens), texts + 1
    print(f"{arguments.peer} {version(arguments.peer)}, {masks} bitmasks: no difference")
    print(f"{finished} of {texts} texts ended within {_LONGEST_TEXT} tokens, each in its grammar")
    return int(finished == 0)


if __name__ == "__main__":
    sys.exit(main())
