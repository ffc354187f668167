"""Settings that are given as text, as the token sequences that their engines make of them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol


class Tokenizer(Protocol):
    """One of transformers, or of the package tokenizers."""

    def encode(self, text: str, /, *, add_special_tokens: bool) -> Any: ...
    def decode(self, ids: list[int], /, *, skip_special_tokens: bool) -> str: ...
    def get_vocab(self) -> dict[str, int]: ...
    def __hash__(self) -> int: ...


def encoded(tokenizer: Tokenizer, text: str) -> list[int]:
    found = tokenizer.encode(text, add_special_tokens=False)
    return list(getattr(found, "ids", found))


def word_sequences(tokenizer: Tokenizer, word: str) -> Sequence[Sequence[int]]:
    """As in vLLM: the word, and the word after a space if that is as many tokens but others."""
    plain, spaced = (encoded(tokenizer, start + word.lstrip()) for start in ("", " "))
    return [plain, spaced] if len(spaced) == len(plain) and spaced[:1] != plain[:1] else [plain]


# llama.cpp's limits. Each breaker costs a search of the vocabulary.
_BREAKER_LENGTH, _TAIL_TOKENS = 40, 20


@lru_cache(maxsize=4)
def _pieces(tokenizer: Tokenizer) -> dict[int, str]:
    ids = sorted(tokenizer.get_vocab().values())
    return {token: tokenizer.decode([token], skip_special_tokens=False) for token in ids}


@lru_cache(maxsize=256)  # most requests have the same few
def breaker_sequences(tokenizer: Tokenizer, breaker: str) -> Sequence[Sequence[int]]:
    """As in llama.cpp: each token that holds the breaker, and each that ends with its start,
    followed by the tokens of the rest."""
    breaker = breaker[:_BREAKER_LENGTH]
    tails = {
        breaker[:cut]: encoded(tokenizer, breaker[cut:])[:_TAIL_TOKENS]
        for cut in range(1, len(breaker))
    }
    sequences = []
    for token, piece in _pieces(tokenizer).items() if breaker else ():
        if breaker in piece:
            sequences.append([token])
        elif breaker[0] in piece:
            sequences += [[token, *tail] for start, tail in tails.items() if piece.endswith(start)]
    return sequences
