"""A watermark in the drawn tokens, and its detector."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from logitkit._core import ffi, lib

from .._binding.arrays import INT32, Array, from_buffer, token_ids
from .._binding.errors import ArgumentError, check, whole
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
            whole("key", self.key, 0, 2**64 - 1)
        except (ArgumentError, TypeError) as error:  # whose message would put the secret in a log
            raise type(error)("key must be a whole number from 0 to 2**64 - 1") from None
        whole("context_width", self.context_width, 1, lib.LK_MAX_WATERMARK_CONTEXT)
        if not isinstance(self.whole_history, bool | np.bool_):
            raise TypeError(f"whole_history must be True or False, not {self.whole_history!r}")

    def _c(self) -> Any:
        fields = int(self.key), int(self.context_width), bool(self.whole_history)
        return ffi.new("lk_watermark *", (ffi.sizeof("lk_watermark"), *fields))

    def detect(self, tokens: Array) -> Evidence:
        """Looks for this watermark in an output, or any part of one, without its prompt."""
        ids = from_buffer(INT32, token_ids(tokens, "the tokens"))
        found = ffi.new("lk_watermark_evidence *", (ffi.sizeof("lk_watermark_evidence"),))
        status = lib.lk_detect_watermark(self._c(), ids, len(ids), found)
        check(status, f"the detector takes up to {MAX_HISTORY} tokens, none of them negative")
        return Evidence(found.p_value, found.score, found.scored)
