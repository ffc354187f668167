"""The tokens that hold only part of a UTF-8 character."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any

from .._binding.c import lib

# Byte-level BPE writes a printable byte as itself, and the others in order from U+0100.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_UNPRINTABLE = [byte for byte in range(0x100) if byte not in _PRINTABLE]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + place): byte for place, byte in enumerate(_UNPRINTABLE)
}
_BYTE_FALLBACK = re.compile("<0x([0-9A-F]{2})>")


def utf8_fragments(tokenizer: Any) -> Mapping[int, int]:
    """A sampler's `utf8_fragments`, with which a forced end of reasoning splits no character.

    It takes a tokenizer of transformers or of tokenizers, or each token's bytes in the order of
    their ids.
    """
    if hasattr(tokenizer, "get_vocab"):
        return _of_tokenizer(tokenizer)
    return MappingProxyType(_of_pieces(enumerate(tokenizer)))


def _of_pieces(pieces: Iterable[tuple[int, bytes]]) -> dict[int, int]:
    values = ((token, lib.lk_utf8_fragment(piece, len(piece))) for token, piece in pieces)
    return {token: value for token, value in values if value}


@lru_cache(maxsize=4)
def _of_tokenizer(tokenizer: Any) -> Mapping[int, int]:
    found = _of_pieces((token, _bytes(name)) for name, token in tokenizer.get_vocab().items())
    # "é" is one byte in a byte-level vocabulary, and a whole character in any other.
    shown = {token: tokenizer.decode([token], skip_special_tokens=False) for token in sorted(found)}
    return MappingProxyType({token: found[token] for token in shown if "\ufffd" in shown[token]})


def _bytes(name: str) -> bytes:
    if fallback := _BYTE_FALLBACK.fullmatch(name):
        return bytes.fromhex(fallback[1])
    return bytes(map(_BYTE_OF.__getitem__, name)) if _BYTE_OF.keys() >= set(name) else name.encode()
