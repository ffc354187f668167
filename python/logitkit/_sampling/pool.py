"""Batches: a matrix of rows in, a token for each out, on several cores."""

import importlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from logitkit._core import ffi as core_ffi

from .._binding.arrays import (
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
from .._binding.errors import ArgumentError, Error, UnsupportedError, check, failure, listed, whole
from .._binding.library import MAX_VOCAB
from .._binding.threads import Guarded
from .logprobs import Logprobs, LogprobsMode, LogprobsRequest
from .sampler import HISTORY_FULL, Sampler, samplers_in, using
from .scores import Scores, ScoresRequest, in_row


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

    def score(
        self,
        logits: Array | Sequence[Logits | None],
        ids: Array,
        bitmasks: Bitmasks = None,
        *,
        samplers: Iterable[Sampler | None] | None = None,
        mode: LogprobsMode = "raw",
        top_n: int = 0,
    ) -> Scores:
        """`logitkit.score` for a matrix, whose rows may each have a sampler of their own.

        A row whose sampler is None gets NaN and 0. The first row that fails raises its error.
        """
        rows: _List | _Matrix
        slots: list[Any]
        if samplers is None:
            matrix = Matrix(logits, "logits")
            slots, vocabs = [], [matrix.columns] * matrix.rows
            vocab, rows = matrix.columns, _Matrix(matrix, bitmasks, vocabs)
        else:
            slots, vocabs = _slots(samplers)
            vocab, rows = max(vocabs, default=0) or self._vocab, _rows(logits, bitmasks, vocabs)
        request = ScoresRequest(ids, (len(vocabs),), vocab, top_n, mode)
        statuses = self._call(self._lib.lk_score_batch, slots, vocabs, rows, {}, request.c)
        outside = "an id is outside the vocab of the row's sampler"
        if errors := _errors(slots, vocabs, rows, statuses, outside):
            raise in_row(*next(iter(errors.items())))
        return request.scores

    def _run(
        self,
        given: Iterable[Sampler | None],
        logits: Array | Sequence[Logits | None],
        bitmasks: Any,
        accept: bool,
        wanted: tuple[int, LogprobsMode] | None,
    ) -> tuple[Ids, list[Logprobs | None]]:
        slots, vocabs = _slots(given)
        rows = _rows(logits, bitmasks, vocabs)
        requests = [
            LogprobsRequest(*wanted, vocab) if wanted and vocab else None for vocab in vocabs
        ]
        tokens = np.empty(len(slots), np.int32)
        pointers = [each.c if each else core_ffi.NULL for each in requests]
        fields = {
            "logprobs": core_ffi.new("lk_logprobs *[]", pointers),
            "accept": bool(accept),
            "tokens": from_buffer(INT32, tokens),
        }
        statuses = self._call(self._lib.lk_sample_batch, slots, vocabs, rows, fields)
        logprobs = [
            request.result(token) if request and token >= 0 else None
            for request, token in zip(requests, tokens.tolist(), strict=True)
        ]
        if errors := _errors(slots, vocabs, rows, statuses, HISTORY_FULL):
            _fail(errors, tokens, logprobs)
        return tokens, logprobs

    def _call(
        self,
        function: Any,
        slots: list[Any],
        vocabs: list[int],
        rows: "_List | _Matrix",
        fields: dict[str, Any],
        *more: Any,
    ) -> Any:
        """Runs an lk_batch that has these fields too, and returns its statuses."""
        whole("the number of rows", len(vocabs), 0, self._lib.LK_MAX_BATCH)
        if (largest := max(vocabs, default=0)) > self._vocab:
            whose = "a sampler's" if slots else "a row's"
            raise ArgumentError(f"{whose} vocab of {largest} exceeds the pool's {self._vocab}")
        samplers = [slot for slot in slots if slot is not None]
        pointers = [core_ffi.NULL if slot is None else slot._c for slot in slots]
        fields = {  # also keeps each array alive
            "size": self._ffi.sizeof("lk_batch"),
            "rows": len(vocabs),
            "samplers": core_ffi.new("lk_sampler *[]", pointers) if slots else core_ffi.NULL,
            "statuses": self._ffi.new("lk_status[]", len(vocabs)),
            **rows.fields,
            **fields,
        }
        batch = self._ffi.new("lk_batch *", fields)

        def call() -> Any:
            staged = any("stages" in each._remembered and each.stages for each in samplers)
            return function(self._alone if staged else self._c, batch, *more)

        status = using(samplers, call, also=[self])
        close(*rows.each)
        if status and len(set(map(id, samplers))) < len(samplers):
            raise ArgumentError("a sampler is in the batch twice; give each row its own copy()")
        check(status)
        return fields["statuses"]

    def _for_head(self) -> tuple[int, Any, Any]:
        """The fields of an lk_head_threads, which are good while this pool lives."""
        return self.threads, self._ffi.addressof(self._lib, "run_tasks"), self._c

    def __repr__(self) -> str:
        return f"Pool({self._vocab}, threads={self.threads})"


def _slots(given: Iterable[Sampler | None]) -> tuple[list[Any], list[int]]:
    """The samplers, and their vocabularies: 0 for an idle slot."""
    slots = listed("samplers", given, "samplers")
    samplers_in(slot for slot in slots if slot is not None)
    return slots, [0 if slot is None else slot._vocab for slot in slots]


def _rows(logits: Any, bitmasks: Any, vocabs: list[int]) -> "_List | _Matrix":
    if isinstance(logits, list | tuple):
        return _List(logits, bitmasks, vocabs)
    return _Matrix(Matrix(logits, "logits"), bitmasks, vocabs)


def _errors(
    slots: list[Any], vocabs: list[int], rows: "_List | _Matrix", statuses: Any, argument: str
) -> dict[int, Any]:
    """By row. `argument` is what LK_ERR_ARGUMENT means where the row is not at fault."""
    errors = {}
    # From the last row, as that is the order in which the stages' exceptions come back.
    for row, status in reversed(list(enumerate(statuses))):
        if status and not (slots and slots[row] is None):
            describe = slots[row]._failure if slots else failure
            errors[row] = describe(status, rows.fault(row, vocabs[row]) or argument)
    errors = dict(reversed(errors.items()))
    for each in errors.values():
        if not isinstance(each, Exception):  # Ctrl-C in a stage
            raise each
    return errors


def _fail(errors: dict[int, Any], tokens: Ids, logprobs: list[Logprobs | None]) -> NoReturn:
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

    def __init__(self, matrix: Matrix, bitmasks: Any, vocabs: list[int]) -> None:
        self._matrix = matrix
        _check_rows(matrix.rows, vocabs)
        self.each: list[Row] = []
        self._masks, words = _masks(each_bitmask(bitmasks, matrix.rows), matrix.columns, vocabs)
        self.fields: dict[str, Any] = {
            "logits": matrix.start,
            "count": matrix.columns,
            "stride": matrix.stride,
            "dtype": matrix.dtype,
            "allowed": core_ffi.new("uint32_t *[]", self._masks),
            "allowed_words": words,
        }
        if matrix.stride < matrix.columns:  # as in a broadcast row, which C takes only as a list
            first, step = core_ffi.cast("char *", matrix.start), matrix.array.strides[0]
            rows = [
                (first + i * step, matrix.columns, matrix.dtype, mask, words if mask else 0)
                for i, mask in enumerate(self.fields["allowed"])
            ]
            self.fields = {"each": core_ffi.new("lk_row[]", rows)}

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
