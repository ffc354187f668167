"""Logprobs, as a step or a batch reports them."""

from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from logitkit._core import ffi

from .._binding.arrays import FLOAT, INT32
from .._binding.errors import choice, whole

LogprobsMode: TypeAlias = Literal["raw", "processed"]

_MODES = get_args(LogprobsMode)
_STRUCT, _SIZE = ffi.typeof("lk_logprobs *"), ffi.sizeof("lk_logprobs")


class Logprobs(NamedTuple):
    """A drawn token with its logprob and rank, and the best tokens' logprobs in rank order."""

    token: int
    logprob: float
    rank: int
    top: dict[int, float]


class LogprobsRequest:
    """An lk_logprobs in `c`, with the arrays that it points to."""

    def __init__(self, top_n: int, mode: LogprobsMode, vocab: int) -> None:
        n = min(whole("top_n", top_n), vocab)
        self._ids, self._logprobs = ffi.new(INT32, n), ffi.new(FLOAT, n)
        fields = (_SIZE, choice("logprobs mode", mode, _MODES), n, self._ids, self._logprobs)
        self.c: Any = ffi.new(_STRUCT, fields)

    def result(self, token: int) -> Logprobs:
        n = self.c.top_count
        top = dict(zip(ffi.unpack(self._ids, n), ffi.unpack(self._logprobs, n), strict=True))
        return Logprobs(token, self.c.logprob, self.c.rank, top)
