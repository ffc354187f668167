"""Logprobs, as a step or a batch reports them."""

from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from .._binding import require
from .._binding.c import ffi

LogprobsMode: TypeAlias = Literal["raw", "processed"]

MODES = get_args(LogprobsMode)  # in the order of lk_logprobs_mode
_SIZE = ffi.sizeof("lk_logprobs")


class Logprobs(NamedTuple):
    """A drawn token with its logprob and rank, and the likeliest tokens' logprobs, best first."""

    token: int
    logprob: float
    rank: int
    top: dict[int, float]


class LogprobsRequest:
    """An lk_logprobs in `c`, with the arrays that it points to."""

    def __init__(self, top_n: int, mode: LogprobsMode, vocab: int) -> None:
        n = min(require.integer("top_n", top_n), vocab)
        self._ids, self._logprobs = ffi.new("int32_t[]", n), ffi.new("float[]", n)
        fields = _SIZE, require.one_of("logprobs mode", mode, MODES), n, self._ids, self._logprobs
        self.c: Any = ffi.new("lk_logprobs *", fields)

    def result(self, token: int) -> Logprobs:
        n = self.c.top_count
        top = dict(zip(ffi.unpack(self._ids, n), ffi.unpack(self._logprobs, n), strict=True))
        return Logprobs(token, self.c.logprob, self.c.rank, top)
