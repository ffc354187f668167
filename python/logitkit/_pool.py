"""Batches: a matrix of rows in, a token for each out, on several cores."""

import importlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from logitkit._core import ffi as core_ffi

from ._arrays import (
    INT32,
    UINT32,
    Array,
    Bitmasks,
    Ids,
    Logits,
    Matrix,
    Row,
    bitmask_words,
    close,
    each_bitmask,
    fault_of,
    from_buffer,
    read_row,
    too_short,
)
from ._errors import ArgumentError, Error, UnsupportedError, check, listed, whole
from ._library import MAX_VOCAB
from ._logprobs import Logprobs, LogprobsMode, LogprobsRequest
from ._sampler import HISTORY_FULL, Sampler, samplers_in, using
from ._threads import Guarded


class BatchError(Error):
    """Some rows of a batch failed. The others were sampled, and accepted if that was asked."""

    errors: dict[int, Exception]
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
        self._c = self._create(count)

    def _create(self, threads: int) -> Any:
        made = self._ffi.new("lk_pool **")
        check(self._lib.lk_pool_create(self._vocab, threads, made))
        return self._ffi.gc(made[0], self._lib.lk_pool_destroy)

    @cached_property
    def _alone(self) -> Any:
        """Python's stages need the calling thread: it has the samplers' locks, and gets Ctrl-C."""
        return self._create(1)

    @property
    def threads(self) -> int:
        """The most that a batch runs on. In a forked child it is 1."""
        return int(self._lib.lk_pool_threads(self._c))

    def sample(
        self,
        samplers: Iterable[Sampler | None],
        logits: Array | Sequence[Logits | None],
        bitmasks: Bitmasks = None,
        *,
        accept: bool = False,
    ) -> Ids:
        """A token for each row, by that row's sampler; -1 where that is None, as for an idle slot.

        `logits` is a matrix, or a list of rows of any kinds. Raises BatchError, which holds the
        other rows' tokens, if a row fails.
        """
        return self._run(samplers, logits, bitmasks, accept, None)[0]

    def sample_logprobs(
        self,
        samplers: Iterable[Sampler | None],
        logits: Array | Sequence[Logits | None],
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
        logits: Array | Sequence[Logits | None],
        bitmasks: Any,
        accept: bool,
        wanted: tuple[int, LogprobsMode] | None,
    ) -> tuple[Ids, list[Logprobs | None]]:
        slots = listed("samplers", given, "samplers")
        whole("the number of rows", len(slots), 0, self._lib.LK_MAX_BATCH)
        samplers = samplers_in(slot for slot in slots if slot is not None)
        vocabs = [0 if slot is None else slot._vocab for slot in slots]
        if (largest := max(vocabs, default=0)) > self._vocab:
            raise ArgumentError(f"a sampler's vocab of {largest} exceeds the pool's {self._vocab}")
        rows = (_List if isinstance(logits, list | tuple) else _Matrix)(logits, bitmasks, vocabs)
        requests = [
            LogprobsRequest(*wanted, vocab) if wanted and vocab else None for vocab in vocabs
        ]
        tokens = np.empty(len(slots), np.int32)
        new, null = core_ffi.new, core_ffi.NULL
        fields = {  # also keeps each array alive
            "size": self._ffi.sizeof("lk_batch"),
            "rows": len(slots),
            "samplers": new("lk_sampler *[]", [null if x is None else x._c for x in slots]),
            "logprobs": new("lk_logprobs *[]", [each.c if each else null for each in requests]),
            "accept": bool(accept),
            "tokens": from_buffer(INT32, tokens),
            "statuses": self._ffi.new("lk_status[]", len(slots)),
            **rows.fields,
        }
        batch = self._ffi.new("lk_batch *", fields)
        status = using(samplers, self._sample, samplers, batch, also=[self])
        close(*rows.each)
        if status and len(set(map(id, samplers))) < len(samplers):
            raise ArgumentError("a sampler is in the batch twice; give each row its own copy()")
        check(status)

        logprobs = [
            request.result(token) if request and token >= 0 else None
            for request, token in zip(requests, tokens.tolist(), strict=True)
        ]
        # From the last row, as that is the order in which the stages' exceptions come back.
        errors = {
            row: slots[row]._failure(status, rows.fault(row, vocabs[row]) or HISTORY_FULL)
            for row, status in reversed(list(enumerate(fields["statuses"])))
            if status and vocabs[row]
        }
        if errors:
            _fail(dict(reversed(errors.items())), tokens, logprobs)
        return tokens, logprobs

    def _sample(self, samplers: list[Sampler], batch: Any) -> int:
        staged = any("stages" in each._remembered and each.stages for each in samplers)
        return int(self._lib.lk_sample_batch(self._alone if staged else self._c, batch))

    def _for_head(self) -> tuple[int, Any, Any]:
        """The fields of an lk_head_threads, which are good while this pool lives."""
        return self.threads, self._ffi.addressof(self._lib, "run_tasks"), self._c

    def __repr__(self) -> str:
        return f"Pool({self._vocab}, threads={self.threads})"


def _fail(errors: dict[int, Any], tokens: Ids, logprobs: list[Logprobs | None]) -> NoReturn:
    for each in errors.values():
        if not isinstance(each, Exception):  # Ctrl-C in a stage
            raise each
    row, first = next(iter(errors.items()))
    error = BatchError(f"{len(errors)} of {len(tokens)} rows failed; row {row}: {first}")
    error.errors, error.tokens, error.logprobs = errors, tokens, logprobs
    raise error from first


def _check_rows(rows: int, vocabs: list[int]) -> None:
    if rows != len(vocabs):
        raise ArgumentError(f"there are {len(vocabs)} samplers, but {rows} rows")


class _List:
    """A list of rows as `fields` of an lk_batch. An idle slot has a vocab of 0, and is not read."""

    def __init__(self, logits: Any, bitmasks: Any, vocabs: list[int]) -> None:
        _check_rows(len(logits), vocabs)
        given = zip(logits, each_bitmask(bitmasks, len(logits)), vocabs, strict=True)
        self.each: list[Row] = [
            read_row(row, mask, "logits", vocab) if vocab else [()] for row, mask, vocab in given
        ]
        self.fields = {"each": core_ffi.new("lk_row[]", [row[0] for row in self.each])}

    def fault(self, row: int, vocab: int) -> str:
        return fault_of(self.each[row], vocab)


class _Matrix:
    """The same for a matrix, which costs less than a list of its rows."""

    def __init__(self, logits: Any, bitmasks: Any, vocabs: list[int]) -> None:
        self._matrix = matrix = Matrix(logits, "logits")
        _check_rows(matrix.rows, vocabs)
        self.each: list[Row] = []
        self._masks, words = _masks(each_bitmask(bitmasks, matrix.rows), matrix.columns, vocabs)
        self.fields = {
            "logits": matrix.start,
            "count": matrix.columns,
            "stride": matrix.stride,
            "dtype": matrix.dtype,
            "allowed": core_ffi.new("uint32_t *[]", self._masks),
            "allowed_words": words,
        }

    def fault(self, row: int, vocab: int) -> str:
        return too_short(self._matrix.columns, vocab)


def _masks(bitmasks: list[Any], count: int, vocabs: list[int]) -> tuple[list[Any], int]:
    """A pointer for each row, and the number of words that each has."""
    arrays = [
        bitmask_words(each, count, vocab, "a bitmask") if vocab and each is not None else None
        for each, vocab in zip(bitmasks, vocabs, strict=True)
    ]
    words = max((len(array) for array in arrays if array is not None), default=0)
    pointers = []
    for array in arrays:
        if array is not None and len(array) < words:
            array = np.pad(array, (0, words - len(array)))  # its end banned those tokens too
        pointers.append(core_ffi.NULL if array is None else from_buffer(UINT32, array))
    return pointers, words
