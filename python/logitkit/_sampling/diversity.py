"""Diversity: penalties and choices by the cosine between vectors, which are read in place."""

from functools import partial
from typing import Any

import numpy as np

from logitkit._core import ffi, lib

from .._binding.arrays import (
    FLOAT,
    INT32,
    Array,
    Floats,
    Ids,
    Logits,
    Matrix,
    count_of,
    float32s,
    from_buffer,
    output_for,
    read_row,
    token_ids,
)
from .._binding.borrowed import Borrowed
from .._binding.errors import ArgumentError, EmptyError, NanError, check, whole, within
from .._binding.library import MAX_HISTORY, MAX_VOCAB
from .._binding.threads import workspace
from .sparse import padded


class _Vectors:
    """An lk_vectors in `c`, which is valid for as long as this object lives."""

    def __init__(self, value: Array, name: str) -> None:
        matrix = Matrix(value, name, overlapping=False)
        self.count = whole(f"the number of {name}", matrix.rows, 0, MAX_HISTORY)
        self.dimension = whole(f"the dimension of {name}", matrix.columns, 1, lib.LK_MAX_DIMENSION)
        self.array = matrix.array
        fields = matrix.start, self.count, self.dimension, matrix.stride, matrix.dtype
        self.c: Any = ffi.new("lk_vectors *", fields)


class Diversity:
    """A penalty on tokens that resemble recent output: a sampler's `diversity` setting.

    The best `candidates` tokens lose `strength` times the greatest cosine, if positive, between
    their embedding and those of the last `window` output tokens. All other tokens are dropped.
    """

    def __init__(
        self, embeddings: Array, *, strength: float, candidates: int = 64, window: int = 16
    ) -> None:
        self._given, self._embeddings = embeddings, _Vectors(embeddings, "embeddings")
        self._borrowed = Borrowed(self._embeddings.array, "embeddings of a Diversity")
        self._c: Any = ffi.new("lk_diversity *")
        self._c.size = ffi.sizeof("lk_diversity")
        self._c.embeddings = self._embeddings.c[0]
        self._c.strength = within("strength", strength, 0, 1e6)
        self._c.candidates = whole("candidates", candidates, 1)
        self._c.window = whole("window", window, 1)

    def _for_vocab(self, vocab: int) -> Any:
        if self._embeddings.count < vocab:
            raise ArgumentError(
                f"there are {vocab} tokens, but {self._embeddings.count} embeddings"
            )
        self._borrowed.check()
        return self._c

    def apply(
        self,
        logits: Logits,
        output: Array,
        bitmask: Array | None = None,
        *,
        out: Array | None = None,
    ) -> Floats:
        """The penalty as a kernel: the row after these tokens of output."""
        row = read_row(padded([logits], min(self._embeddings.count, MAX_VOCAB))[0], bitmask)
        ids, result = (
            from_buffer(INT32, token_ids(output, "output", count_of(row))),
            output_for(out, row),
        )
        inputs = row, workspace(count_of(row)), self._for_vocab(count_of(row)), ids, len(ids)
        _check(lib.lk_diversify(*inputs, from_buffer(FLOAT, result)))
        return result

    def __reduce__(self) -> Any:
        numbers = {name: getattr(self._c, name) for name in ("strength", "candidates", "window")}
        return partial(type(self), **numbers), (self._given,)

    def __repr__(self) -> str:
        shape = f"<{self._embeddings.count} x {self._embeddings.dimension}>"
        names = ("strength", "candidates", "window")
        return f"Diversity({shape}, {', '.join(f'{n}={getattr(self._c, n)}' for n in names)})"


def _check(status: int) -> None:
    if status == lib.LK_ERR_NAN:
        raise NanError("a score is NaN, or a vector holds NaN or an infinity")
    check(status)


class _Choice:
    """The arguments that MMR and contrastive search share, in `c`."""

    def __init__(
        self, candidates: Array, relevance: Array, others: Array | None, name: str, alpha: float
    ) -> None:
        self._candidates = _Vectors(candidates, "candidates")
        self._others = None if others is None else _Vectors(others, name)
        scores, self.count = float32s(relevance, "relevance"), self._candidates.count
        if len(scores) != self.count:
            raise ArgumentError(f"there are {self.count} candidates, but {len(scores)} relevances")
        if np.isposinf(scores).any():
            raise ArgumentError("a relevance must not be +inf")
        if self._others and self._others.dimension != self._candidates.dimension:
            dimensions = f"{self._candidates.dimension} and {self._others.dimension}"
            raise ArgumentError(f"candidates and {name} differ in dimension: {dimensions}")
        self.c = (
            self._candidates.c,
            from_buffer(FLOAT, scores),
            self._others.c if self._others else ffi.NULL,
            workspace(self.count),
            within("alpha", alpha, 0, 1),
        )

    @staticmethod
    def check(status: int) -> None:
        if status == lib.LK_ERR_EMPTY:
            raise EmptyError("there is no candidate with a relevance above -inf")
        _check(status)


def mmr(
    candidates: Array, relevance: Array, k: int, *, alpha: float = 0.5, chosen: Array | None = None
) -> tuple[Ids, Floats]:
    """Maximal marginal relevance: the indexes and scores of k candidates, picked in turn.

    A score is (1 - alpha) * relevance - alpha * the greatest cosine with those picked or `chosen`.
    """
    choice = _Choice(candidates, relevance, chosen, "chosen", alpha)
    k, count = min(whole("k", k), choice.count), ffi.new("size_t *")
    picks, scores = np.empty(k, np.int32), np.empty(k, np.float32)
    choice.check(
        lib.lk_mmr(*choice.c, k, from_buffer(INT32, picks), from_buffer(FLOAT, scores), count)
    )
    return picks[: count[0]], scores[: count[0]]


def contrastive_search(
    candidates: Array, relevance: Array, context: Array, *, alpha: float = 0.6
) -> tuple[int, Floats]:
    """Contrastive search (Su et al.): the best candidate's index, and every candidate's score.

    `candidates` are the hidden states that the likeliest tokens lead to, `relevance` is their
    probabilities, and `context` is the hidden states so far.
    """
    choice = _Choice(candidates, relevance, context, "context", alpha)
    pick, scores = ffi.new("int32_t *"), np.empty(choice.count, np.float32)
    choice.check(lib.lk_contrastive_search(*choice.c, pick, from_buffer(FLOAT, scores)))
    return int(pick[0]), scores
