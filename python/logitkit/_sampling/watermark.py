"""A watermark in the drawn tokens, and its detector."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from .._binding import c, require
from .._binding.arrays import Array, token_ids
from .._binding.c import lib
from .._binding.errors import ArgumentError, check
from .._binding.library import MAX_HISTORY


class Evidence(NamedTuple):
    """What the detector found. Without the watermark, `score` is about `scored`."""

    p_value: float  # the chance of so high a score in text without the watermark
    score: float
    scored: int  # the tokens whose context had not occurred before


@dataclass(frozen=True)
class Watermark:
    """A sampler's `watermark` setting: vLLM's keyed Gumbel noise. The key is a secret of 64 bits.

    The key and the last `context_width` tokens of output pick each token. With `whole_history`,
    the seed draws the first `context_width` tokens, so that replies to one prompt differ, and also
    each token whose context is in the prompt.
    """

    key: int = field(repr=False)
    _: KW_ONLY
    context_width: int = 4
    whole_history: bool = False

    def __post_init__(self) -> None:
        try:
            require.integer("key", self.key, 0, 2**64 - 1)
        except (ArgumentError, TypeError) as error:  # whose message would put the secret in a log
            raise type(error)("key must be a whole number from 0 to 2**64 - 1") from None
        require.integer("context_width", self.context_width, 1, lib.LK_MAX_WATERMARK_CONTEXT)
        require.boolean("whole_history", self.whole_history)

    def _c(self) -> Any:
        options = {"context_width": self.context_width, "whole_history": bool(self.whole_history)}
        return c.struct("lk_watermark", key=self.key, **options)

    def detect(self, tokens: Array) -> Evidence:
        """Looks for this watermark in an output, or any part of one, without its prompt."""
        ids, found = c.pointer(token_ids(tokens, "the tokens")), c.struct("lk_watermark_evidence")
        status = lib.lk_detect_watermark(self._c(), ids, len(ids), found)
        check(status, f"the detector takes up to {MAX_HISTORY} tokens, none of them negative")
        return Evidence(found.p_value, found.score, found.scored)
