"""Batches: a matrix of rows in, a token for each out, on several cores."""

import importlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from logitkit._core import ffi as core_ffi

from ._arrays import (
    INT32,
    UINT32,
    Array,
    Bitmasks,
    Ids,
    Matrix,
    bitmask_words,
    each_bitmask,
    from_buffer,
)
from ._errors import ArgumentError, Error, UnsupportedError, check, listed, whole
from ._library import MAX_VOCAB
from ._logprobs import Logprobs, LogprobsMode, LogprobsRequest
from ._sampler import HISTORY_FULL, Sampler, samplers_in, too_short, using
from ._threads import Guarded


class BatchError(Error):
    """Some rows of a batch failed. The others were sampled, and accepted if that was asked."""

    errors: dict[int, BaseException]
    """By row."""
    tokens: Ids
    """-1 for a row that failed."""
    logprobs: list[Logprobs | None]
    """None for a row that failed or has none."""


class Pool(Guarded):
    """Threads, with a workspace each, for rows of any vocabulary up to `vocab`.

    By default it has a thread for each physical core that this process may use. Making one takes
    milliseconds, so keep it. Tokens do not depend on the threads, or on a row's place.
    """

    def __init__(self, vocab: int, threads: int | None = None) -> None:
        super().__init__()
        # Loaded only now, so that it shares the OpenMP runtime of a PyTorch imported earlier.
        try:
            module = importlib.import_module("logitkit._batch")
        except ImportError as error:
            raise UnsupportedError(
                f"batches need a build with hwloc, and OpenMP's runtime (libgomp1): {error}"
            ) from error
        self._ffi, self._lib = module.ffi, module.lib
        self._vocab = whole("vocab", vocab, 1, MAX_VOCAB)
        count = 0 if threads is None else whole("threads", threads, 1, self._lib.LK_MAX_THREADS)
        made = self._ffi.new("lk_pool **")
        check(self._lib.lk_pool_create(self._vocab, count, made))
        self._c = self._ffi.gc(made[0], self._lib.lk_pool_destroy)

    @property
    def threads(self) -> int:
        """The most that a batch runs on. In a forked child it is 1."""
        return int(self._lib.lk_pool_threads(self._c))

    def sample(
        self,
        samplers: Iterable[Sampler | None],
        logits: Array,
        bitmasks: Bitmasks = None,
        *,
        accept: bool = False,
    ) -> Ids:
        """A token for each row, by that row's sampler; -1 where that is None, as for an idle slot.

        Raises BatchError, which holds the other rows' tokens, if a row fails.
        """
        return self._run(samplers, logits, bitmasks, accept, None)[0]

    def sample_logprobs(
        self,
        samplers: Iterable[Sampler | None],
        logits: Array,
        bitmasks: Bitmasks = None,
        *,
        top_n: int = 0,
        mode: LogprobsMode = "raw",
        accept: bool = False,
    ) -> list[Logprobs | None]:
        """`sample`, with each token's logprobs; None for an idle slot."""
        return self._run(samplers, logits, bitmasks, accept, (top_n, mode))[1]

    def _run(
        self,
        given: Iterable[Sampler | None],
        logits: Array,
        bitmasks: Any,
        accept: bool,
        wanted: tuple[int, LogprobsMode] | None,
    ) -> tuple[Ids, list[Logprobs | None]]:
        slots = listed("samplers", given, "samplers")
        matrix, null = Matrix(logits, "logits"), core_ffi.NULL
        if matrix.rows != len(slots):
            raise ArgumentError(f"there are {len(slots)} samplers, but {matrix.rows} rows")
        whole("the number of rows", matrix.rows, 0, self._lib.LK_MAX_BATCH)
        samplers = samplers_in(slot for slot in slots if slot is not None)
        if (largest := max((each.vocab for each in samplers), default=0)) > self._vocab:
            raise ArgumentError(f"a sampler's vocab of {largest} exceeds the pool's {self._vocab}")
        masks, words = _masks(each_bitmask(bitmasks, matrix.rows), matrix.columns, slots)
        requests = [
            LogprobsRequest(*wanted, slot.vocab) if wanted and slot is not None else None
            for slot in slots
        ]
        tokens = np.empty(matrix.rows, np.int32)
        new = core_ffi.new
        fields = {  # also keeps each array alive
            "size": self._ffi.sizeof("lk_batch"),
            "rows": matrix.rows,
            "samplers": new("lk_sampler *[]", [null if x is None else x._c for x in slots]),
            "logits": matrix.start,
            "count": matrix.columns,
            "stride": matrix.stride,
            "dtype": matrix.dtype,
            "allowed": null if bitmasks is None else new("uint32_t *[]", masks),
            "allowed_words": words,
            "logprobs": new("lk_logprobs *[]", [each.c if each else null for each in requests]),
            "accept": bool(accept),
            "tokens": from_buffer(INT32, tokens),
            "statuses": self._ffi.new("lk_status[]", matrix.rows),
        }
        batch = self._ffi.new("lk_batch *", fields)
        status = using(samplers, self._lib.lk_sample_batch, self._c, batch, also=[self])
        if status and len(set(map(id, samplers))) < len(samplers):
            raise ArgumentError("a sampler is in the batch twice; give each row its own copy()")
        check(status, too_short(matrix.columns, largest))

        logprobs = [
            request.result(token) if request and token >= 0 else None
            for request, token in zip(requests, tokens.tolist(), strict=True)
        ]
        errors = {
            row: slot._failure(status, matrix.columns, HISTORY_FULL)
            for row, (slot, status) in enumerate(zip(slots, fields["statuses"], strict=True))
            if status and slot is not None
        }
        if errors:
            row, first = next(iter(errors.items()))
            error = BatchError(f"{len(errors)} of {matrix.rows} rows failed; row {row}: {first}")
            error.errors, error.tokens, error.logprobs = errors, tokens, logprobs
            raise error
        return tokens, logprobs

    def _for_head(self) -> tuple[int, Any, Any]:
        """The fields of an lk_head_threads, which are good while this pool lives."""
        return self.threads, self._ffi.addressof(self._lib, "run_tasks"), self._c

    def __repr__(self) -> str:
        return f"Pool({self._vocab}, threads={self.threads})"


def _masks(bitmasks: list[Any], count: int, slots: list[Any]) -> tuple[list[Any], int]:
    """A pointer for each row, and the number of words that each has."""
    arrays = [
        None
        if each is None or slot is None
        else bitmask_words(each, count, slot.vocab, "a bitmask")
        for each, slot in zip(bitmasks, slots, strict=True)
    ]
    words = max((len(array) for array in arrays if array is not None), default=0)
    pointers = []
    for array in arrays:
        if array is not None and len(array) < words:
            array = np.pad(array, (0, words - len(array)))  # its end banned those tokens too
        pointers.append(core_ffi.NULL if array is None else from_buffer(UINT32, array))
    return pointers, words
