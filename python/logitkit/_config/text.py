"""Settings that are given as text, as the token sequences that their engines make of them."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol


class Tokenizer(Protocol):
    """A tokenizer of transformers, or of the package tokenizers."""

    def encode(self, text: str, /, *, add_special_tokens: bool) -> Any: ...
    def decode(self, ids: list[int], /, *, skip_special_tokens: bool) -> str: ...
    def get_vocab(self) -> dict[str, int]: ...
    def __hash__(self) -> int: ...


def encoded(tokenizer: Tokenizer, text: str) -> list[int]:
    found = tokenizer.encode(text, add_special_tokens=False)
    return list(getattr(found, "ids", found))


@lru_cache(maxsize=4)
def _splitting_special_tokens(backend: Any) -> Any:
    """A copy, because tokenizers has only a switch for this, and other threads use the original."""
    copied = copy.deepcopy(backend)
    copied.encode_special_tokens = True
    copied.no_padding()
    copied.no_truncation()
    return copied


def encoded_plainly(tokenizer: Any, text: str) -> list[int]:
    """The text of a special token gives its pieces, as in llama.cpp's biases and breakers."""
    ids = encoded(tokenizer, text)
    if len({tokenizer.decode(ids, skip_special_tokens=skip) for skip in (False, True)}) == 1:
        return ids
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if hasattr(backend, "encode_special_tokens"):
        return encoded(_splitting_special_tokens(backend), text)
    return list(tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True))


def word_sequences(tokenizer: Tokenizer, word: str) -> Sequence[Sequence[int]]:
    """As vLLM's bad_words: the word, and also after a space if that gives as many, other tokens."""
    plain, spaced = (encoded(tokenizer, start + word.lstrip()) for start in ("", " "))
    return [plain, spaced] if len(spaced) == len(plain) and spaced[:1] != plain[:1] else [plain]


# llama.cpp's limits on one of DRY's sequence breakers.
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
        breaker[:cut]: encoded_plainly(tokenizer, breaker[cut:])[:_TAIL_TOKENS]
        for cut in range(1, len(breaker))
    }
    sequences = []
    for token, piece in _pieces(tokenizer).items() if breaker else ():
        if breaker in piece:
            sequences.append([token])
        elif breaker[0] in piece:
            sequences += [[token, *tail] for start, tail in tails.items() if piece.endswith(start)]
    return sequences
