"""Penalties and choices by the cosine similarity of embeddings or hidden states."""

from functools import partial
from typing import Any

import numpy as np

from .._binding import c, require
from .._binding.arrays import Array, Floats, Ids, float32s, floats, token_ids
from .._binding.borrowed import Borrowed
from .._binding.c import ffi, lib
from .._binding.errors import ArgumentError, EmptyError, NanError, check
from .._binding.library import MAX_HISTORY, MAX_VOCAB
from .._binding.rows import Logits, count_of, output_for, read_row
from .._binding.threads import workspace
from .sparse import densified


class _Vectors:
    """An lk_vectors in `c`, which is valid for as long as this object lives."""

    def __init__(self, value: Array, name: str) -> None:
        # Weights that are mapped from a file may be unaligned. The kernels read them all the same.
        array, dtype = floats(value, name, 2, aligned=False)
        n, dimension = array.shape
        require.integer(f"the number of {name}", n, 0, MAX_HISTORY)
        require.integer(f"the dimension of {name}", dimension, 1, lib.LK_MAX_DIMENSION)
        stride, odd_bytes = divmod(array.strides[0], array.itemsize)
        if odd_bytes or stride < dimension:  # C takes no rows that overlap or go backwards
            array, stride = np.ascontiguousarray(array), dimension
        self.array = array
        self.c: Any = ffi.new("lk_vectors *", (c.address(array), n, dimension, stride, dtype))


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
        self._numbers: dict[str, Any] = {
            "strength": require.number_in("strength", strength, 0, 1e6),
            "candidates": require.integer("candidates", candidates, 1),
            "window": require.integer("window", window, 1),
        }
        self._c = c.struct("lk_diversity", embeddings=self._embeddings.c[0], **self._numbers)

    def _for_vocab(self, vocab: int) -> Any:
        if (n := self._c.embeddings.count) < vocab:
            raise ArgumentError(f"there are {vocab} tokens, but {n} embeddings")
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
        """The penalty without a sampler: the logits, given these tokens of output so far."""
        row = read_row(densified([logits], min(self._c.embeddings.count, MAX_VOCAB))[0], bitmask)
        vocab, result = count_of(row), output_for(out, row)
        ids = c.pointer(token_ids(output, "output", vocab))
        inputs = row, workspace(vocab), self._for_vocab(vocab), ids, len(ids)
        _check(lib.lk_diversify(*inputs, c.pointer(result)))
        return result

    def __reduce__(self) -> Any:
        return partial(type(self), **self._numbers), (self._given,)

    def __repr__(self) -> str:
        numbers = ", ".join(f"{name}={value}" for name, value in self._numbers.items())
        return "Diversity(<{} x {}>, {})".format(*self._embeddings.array.shape, numbers)


def _check(status: int) -> None:
    if status == lib.LK_ERR_NAN:
        raise NanError("a score is NaN, or a vector holds NaN or an infinity")
    check(status)


def _pick(
    function: Any, vectors: _Vectors, relevance: Array, others: Any, alpha: float, *outputs: Any
) -> None:
    """Runs MMR or contrastive search, which take the same inputs."""
    scores, n, dimension = float32s(relevance, "relevance"), *vectors.array.shape
    require.as_many(n, "candidates", len(scores), "relevances")
    if np.isposinf(scores).any():
        raise ArgumentError("a relevance must not be +inf")
    if others and (other := others.c.dimension) != dimension:
        raise ArgumentError(f"the vectors differ in dimension: {dimension} and {other}")
    inputs = vectors.c, c.pointer(scores), others.c if others else ffi.NULL, workspace(n)
    status = function(*inputs, require.number_in("alpha", alpha, 0, 1), *outputs)
    if status == lib.LK_ERR_EMPTY:
        raise EmptyError("there is no candidate with a relevance above -inf")
    _check(status)


def mmr(
    candidates: Array, relevance: Array, k: int, *, alpha: float = 0.5, chosen: Array | None = None
) -> tuple[Ids, Floats]:
    """Maximal marginal relevance: the indexes and scores of k candidates, picked in turn.

    A score is (1 - alpha) * relevance - alpha * the greatest cosine with those picked or `chosen`.
    """
    vectors = _Vectors(candidates, "candidates")
    others = None if chosen is None else _Vectors(chosen, "chosen")
    k, count = min(require.integer("k", k), vectors.c.count), ffi.new("size_t *")
    picks, scores = np.empty(k, np.int32), np.empty(k, np.float32)
    _pick(lib.lk_mmr, vectors, relevance, others, alpha, k, *map(c.pointer, (picks, scores)), count)
    return picks[: count[0]], scores[: count[0]]


def contrastive_search(
    candidates: Array, relevance: Array, context: Array, *, alpha: float = 0.6
) -> tuple[int, Floats]:
    """Contrastive search (Su et al.): the best candidate's index, and every candidate's score.

    `candidates` are the hidden states that the likeliest tokens lead to, `relevance` is their
    probabilities, and `context` is the hidden states so far.
    """
    vectors = _Vectors(candidates, "candidates")
    others = None if context is None else _Vectors(context, "context")
    pick, scores = ffi.new("int32_t *"), np.empty(vectors.c.count, np.float32)
    _pick(lib.lk_contrastive_search, vectors, relevance, others, alpha, pick, c.pointer(scores))
    return int(pick[0]), scores
