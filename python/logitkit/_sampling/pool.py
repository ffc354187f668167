"""Batches: a matrix of logits in, a token for each row out, on several cores."""

import importlib
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from .._binding import c, require
from .._binding.arrays import Array, Ids
from .._binding.c import ffi
from .._binding.errors import ArgumentError, Error, UnsupportedError, check, failure
from .._binding.library import MAX_VOCAB
from .._binding.rows import (
    Bitmasks,
    Matrix,
    Row,
    SeveralRows,
    c_array,
    count_of,
    read_batch,
    read_rows,
)
from .._binding.threads import Lockable
from .logprobs import Logprobs, LogprobsMode, LogprobsRequest
from .sampler import Sampler, require_samplers, run_steps
from .scores import Scores, in_row, new_scores
from .state import HISTORY_FULL


class BatchError(Error):
    """Some rows of a batch failed. The others were sampled, and accepted if that was asked."""

    errors: dict[int, Exception]
    """By row."""
    tokens: Ids
    """-1 for a row that failed."""
    logprobs: list[Logprobs | None]
    """None for a row that failed or has none."""


class Pool(Lockable):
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
            needs = "a build with hwloc, and OpenMP's runtime (libgomp1)"
            raise UnsupportedError(f"batches need {needs}: {error}") from error
        self._ffi, self._lib = module.ffi, module.lib
        self._vocab, most = require.integer("vocab", vocab, 1, MAX_VOCAB), self._lib.LK_MAX_THREADS
        count = 0 if threads is None else require.integer("threads", threads, 1, most)
        self._c = self._create(count)

    def _create(self, threads: int) -> Any:
        made = c.result(self._lib.lk_pool_create, self._vocab, threads)
        return ffi.gc(made, self._lib.lk_pool_destroy)

    @cached_property
    def _single_threaded(self) -> Any:
        """Python's stages need the calling thread: it has the samplers' locks, and gets Ctrl-C."""
        return self._create(1)

    @property
    def threads(self) -> int:
        """The most that a batch runs on. In a forked child it is 1."""
        return int(self._lib.lk_pool_threads(self._c))

    def sample(
        self,
        samplers: Iterable[Sampler | None],
        logits: SeveralRows,
        bitmasks: Bitmasks = None,
        *,
        accept: bool = False,
    ) -> Ids:
        """A token for each row, by that row's sampler; -1 where that is None, as for an idle slot.

        `logits` is a matrix, or a list of rows of any kinds. Raises BatchError, which holds the
        other rows' tokens, if a row fails.
        """
        return self._sample(*_read(samplers, logits, bitmasks), accept, [])[0]

    def sample_logprobs(
        self,
        samplers: Iterable[Sampler | None],
        logits: SeveralRows,
        bitmasks: Bitmasks = None,
        *,
        top_n: int = 0,
        mode: LogprobsMode = "raw",
        accept: bool = False,
    ) -> list[Logprobs | None]:
        """`sample`, with each token's logprobs; None for an idle slot."""
        slots, rows = _read(samplers, logits, bitmasks)
        requests = [LogprobsRequest(top_n, mode, 0 if x is None else x._vocab) for x in slots]
        return self._sample(slots, rows, accept, requests)[1]

    def score(
        self,
        logits: SeveralRows,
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
        slots: list[Any] = []
        if samplers is None:
            rows = read_rows(logits, bitmasks, "logits")
        else:
            slots, rows = _read(samplers, logits, bitmasks)
        vocab = _largest_vocab(slots, rows) or self._vocab
        scores, request = new_scores(ids, (len(rows),), vocab, top_n, mode)
        invalid = "an id is outside the vocab of the row's sampler"
        errors = self._run(self._lib.lk_score_batch, slots, rows, invalid, request)
        for index, error in errors.items():
            raise in_row(index, error)
        return scores

    def _sample(
        self, slots: list[Any], rows: list[Row], accept: bool, requests: list[LogprobsRequest]
    ) -> tuple[Ids, list[Logprobs | None]]:
        tokens = np.empty(len(slots), np.int32)
        wanted = ffi.new("lk_logprobs *[]", [each.c for each in requests]) if requests else ffi.NULL
        fields = {"logprobs": wanted, "accept": bool(accept), "tokens": c.pointer(tokens)}
        errors = self._run(self._lib.lk_sample_batch, slots, rows, HISTORY_FULL, **fields)
        logprobs: list[Logprobs | None] = [None] * len(slots)
        for index, request in enumerate(requests):
            logprobs[index] = request.result(token) if (token := tokens.item(index)) >= 0 else None
        for index, first in errors.items():
            error = BatchError(f"{len(errors)} of {len(slots)} rows failed; row {index}: {first}")
            error.errors, error.tokens, error.logprobs = errors, tokens, logprobs
            raise error from first
        return tokens, logprobs

    def _run(
        self,
        function: Any,
        slots: list[Any],
        rows: list[Row],
        invalid: str,
        *more: Any,
        **fields: Any,
    ) -> dict[int, Any]:
        """Runs an lk_batch that has these fields too, and returns the rows' exceptions by index."""
        require.integer("the number of rows", len(rows), 0, self._lib.LK_MAX_BATCH)
        if (largest := _largest_vocab(slots, rows)) > self._vocab:
            raise ArgumentError(f"a vocab of {largest} exceeds the pool's {self._vocab}")
        samplers = [slot for slot in slots if slot is not None]
        if slots:
            pointers = [ffi.NULL if slot is None else slot._c for slot in slots]
            fields["samplers"] = ffi.new("lk_sampler *[]", pointers)
        statuses = self._ffi.new("lk_status[]", len(rows))  # each module has its own enum types
        fields |= rows.fields if isinstance(rows, Matrix) else {"each": c_array(rows)}
        batch = c.struct("lk_batch", self._ffi, rows=len(rows), statuses=statuses, **fields)

        def call() -> Any:
            has_stages = any(each._attached and each.stages for each in samplers)
            return function(self._single_threaded if has_stages else self._c, batch, *more)

        status = run_steps(samplers, rows, call, also_lock=[self])
        if status and len(set(map(id, samplers))) < len(samplers):
            raise ArgumentError("a sampler is in the batch twice; give each row its own copy()")
        check(status)
        return _errors(slots, rows, statuses, invalid) if any(statuses) else {}

    def _for_head(self) -> tuple[int, Any, Any]:
        """The fields of an lk_head_threads, which are good while this pool lives."""
        return self.threads, self._ffi.addressof(self._lib, "run_tasks"), self._c

    def __repr__(self) -> str:
        return f"Pool({self._vocab}, threads={self.threads})"


def _read(samplers: Any, logits: Any, bitmasks: Any) -> tuple[list[Any], list[Row]]:
    """The slots, which each hold a sampler or None, and their rows."""
    slots = require.list_of("samplers", "samplers", samplers)
    require_samplers([slot for slot in slots if slot is not None])
    vocabs = [None if slot is None else slot._vocab for slot in slots]
    return slots, read_batch(logits, bitmasks, vocabs)


def _largest_vocab(slots: list[Any], rows: list[Row]) -> int:
    vocabs = [slot._vocab for slot in slots if slot is not None] if slots else map(count_of, rows)
    return int(max(vocabs, default=0))


def _errors(slots: list[Any], rows: list[Row], statuses: Any, invalid: str) -> dict[int, Any]:
    errors = {}
    for index in reversed(range(len(rows))):  # the order in which the stages' exceptions come back
        if (status := statuses[index]) and not slots:
            errors[index] = failure(status, invalid)
        elif status and slots[index] is not None:
            errors[index] = slots[index]._failure(status, rows[index], invalid)
    for each in errors.values():
        if not isinstance(each, Exception):  # Ctrl-C in a stage
            raise each
    return dict(reversed(errors.items()))
