"""Sampling straight from a hidden state, without computing most of the row."""

import os
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from logitkit._core import ffi, lib

from .._binding import callbacks
from .._binding.arrays import (
    FLOAT,
    Array,
    Floats,
    Matrix,
    OpenRow,
    Source,
    float32s,
    floats,
    from_buffer,
    is_tensor,
    widened,
)
from .._binding.borrowed import Borrowed
from .._binding.errors import ArgumentError, Error, check, failure, real, whole
from .._binding.files import MappedFile, write_whole
from .._binding.library import MAX_VOCAB
from .pool import Pool

_BAD_WEIGHTS = "each weight must be finite and at most 1e12 in size, and each bias finite or -inf"
_REPORT, _REPORT_SIZE = ffi.typeof("lk_head_report *"), ffi.sizeof("lk_head_report")


def _sized(struct: str, **fields: Any) -> Any:
    return ffi.new(f"{struct} *", {"size": ffi.sizeof(struct), **fields})


def _on_progress(context: Any, done: float) -> bool:
    ffi.from_handle(context)(done)
    return True


callbacks.define("on_progress", _on_progress, failed=False)


class _Weights:
    """An lk_head_weights in `c`. The bias is copied, and the matrix is read in place."""

    def __init__(self, weights: Array, bias: Array | None) -> None:
        matrix = Matrix(weights, "weights", overlapping=False)
        self.vocab = whole("the number of rows of weights", matrix.rows, 1, MAX_VOCAB)
        self.width = whole("the width of weights", matrix.columns, 1, lib.LK_HEAD_MAX_WIDTH)
        self._bias = ffi.NULL if bias is None else from_buffer(FLOAT, float32s(bias, "bias"))
        if bias is not None and len(self._bias) != self.vocab:
            raise ArgumentError(
                f"weights has {self.vocab} rows, but bias {len(self._bias)} numbers"
            )
        self.borrowed = Borrowed(matrix.array, "weights of a Head")
        counted = is_tensor(weights) and not weights.is_inference()  # type: ignore[union-attr]
        self._tensor: Any = weights.detach() if counted else None  # type: ignore[union-attr]
        self.c = _sized(
            "lk_head_weights",
            vocab=self.vocab,
            width=self.width,
            values=matrix.start,
            dtype=matrix.dtype,
            stride=matrix.stride,
            bias=self._bias,
        )

    def writes(self) -> int:
        """PyTorch counts the writes to a tensor. Other arrays tell nothing."""
        return 0 if self._tensor is None else int(self._tensor._version)


class Head:
    """A model's last layer, with an index that finds the few tokens that can matter.

    `weights` has a row for each token, and is read in place. `states` are some 500 hidden states of
    varied text: they change speed, never a token. `risk` bounds the chance that a step's token is
    not the whole row's, and 0 asks for a proof. `progress` is called with the share of the build
    that is done. `threads` share the build and each step; None is one for each physical core.

    A head never changes, so threads may share it.
    """

    def __init__(
        self,
        weights: Array,
        states: Array | None,
        bias: Array | None = None,
        risk: float = 1e-9,
        *,
        seed: int = 0,
        threads: int | None = 1,
        progress: Callable[[float], object] | None = None,
    ) -> None:
        if not 0 <= real("risk", risk) < 1:
            raise ArgumentError(f"risk must be at least 0 and below 1, not {risk!r}")
        if progress is not None and not callable(progress):
            raise TypeError(f"progress must be a function or None, not {progress!r}")
        self._prepare(weights, bias, threads)
        samples = _states(states, self.width)
        # Even with nothing to tell, coming back to Python lets Ctrl-C stop the build.
        listener = ffi.new_handle(float if progress is None else progress)
        options = _sized(
            "lk_head_build_options",
            seed=whole("seed", seed, 0, 2**64 - 1),
            threads=self._threads,
            progress=lib.on_progress,
            context=listener,
        )
        inputs = self._weights.c, from_buffer(FLOAT, samples), len(samples), float(risk), options
        made = ffi.new("lk_head **")
        check(lib.lk_head_build(*inputs, made), _BAD_WEIGHTS)
        self._adopt(made[0], None)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        weights: Array,
        bias: Array | None = None,
        *,
        threads: int | None = 1,
    ) -> "Head":
        """Maps a saved index. It is an ArgumentError unless it is whole and of these weights."""
        head, file, made = cls.__new__(cls), MappedFile(path), ffi.new("lk_head **")
        head._prepare(weights, bias, threads)
        saved = from_buffer(file.bytes)
        if status := lib.lk_head_open(head._weights.c, saved, len(saved), made):
            error = failure(status, _BAD_WEIGHTS)
            raise type(error)(f"cannot load {file.name!r}: {error}")
        head._adopt(made[0], file)
        return head

    def _prepare(self, weights: Array, bias: Array | None, threads: int | None) -> None:
        self._weights = _Weights(weights, bias)
        self._writes = self._weights.writes()
        self._pool = None if threads == 1 else Pool(1, threads)
        self._threads = () if self._pool is None else self._pool._for_head()

    def _adopt(self, c: Any, file: MappedFile | None) -> None:
        self._idle: list[Any] = []  # queries that no call is using
        self._c, self._file = ffi.gc(c, lib.lk_head_destroy), file
        self._info = _sized("lk_head_info")
        check(lib.lk_head_describe(self._c, self._info))

    @property
    def vocab(self) -> int:
        return self._weights.vocab

    @property
    def width(self) -> int:
        """The length of a hidden state."""
        return self._weights.width

    @property
    def risk(self) -> float:
        return float(self._info.risk)

    @property
    def nbytes(self) -> int:
        """The size of the index."""
        return int(self._info.byte_count)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replaces the file in one step: it is never half written, and a head that has loaded the
        old one goes on with that."""
        if self._file:
            self._file.check()
        write_whole(path, ffi.buffer(self._info.bytes, self.nbytes))

    def row(self, hidden: Array) -> "HeadRow":
        """Stands for `logits(hidden)` wherever a row goes. The state is copied."""
        return HeadRow(self, hidden)

    def logits(self, hidden: Array) -> Floats:
        """The whole row."""
        return np.asarray(self.row(hidden))

    def _take_query(self) -> Any:
        """Each call has a query to itself, so rows need no locks and hold little memory."""
        self._check_memory()
        try:
            return self._idle.pop()
        except IndexError:
            options = _sized("lk_head_query_options", threads=self._threads)
            made = ffi.new("lk_head_query **")
            check(lib.lk_head_query_create(self._c, options, made))
            return ffi.gc(made[0], lib.lk_head_query_destroy)

    def _check_memory(self) -> None:
        self._weights.borrowed.check()
        if self._file:
            self._file.check()
        if (writes := self._weights.writes()) != self._writes:
            made = ffi.new("lk_head **")
            if lib.lk_head_open(self._weights.c, self._info.bytes, self.nbytes, made):
                raise Error("the weights have changed since this Head was made; make a new one")
            lib.lk_head_destroy(made[0])
            self._writes = writes

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Head cannot be pickled or copied; share it, or save and load it")

    def __repr__(self) -> str:
        return f"<Head of {self.vocab} x {self.width}, risk {self.risk:g}, {self.nbytes} bytes>"


def _states(states: Array | None, width: int) -> Floats:
    """Any leading axes, such as a batch and its positions, become one."""
    array = np.empty(0) if states is None else widened(states, "states")
    if array.size == 0:
        return np.empty((0, width), np.float32)
    if array.shape[-1:] != (width,):
        raise ArgumentError(f"states has the shape {array.shape}, but weights a width of {width}")
    array = floats(array.reshape(-1, width), "states", 2)[0]
    if not float(np.abs(array).max()) <= 1e12:
        raise ArgumentError("each number in states must be finite and at most 1e12 in size")
    return np.ascontiguousarray(array, np.float32)


class HeadRow(Source):
    """The row of a hidden state, from `Head.row`. A step computes only what it needs of it.

    It may be kept, and used by any samplers and threads. The attributes tell of its latest use.
    """

    scored = 0
    """How many tokens' logits were computed."""
    fell_back = False
    """Whether the settings, the state or a breach needed the whole row."""
    breached = False
    """Whether a logit passed its bound: bad luck, or weights that have changed."""

    def __init__(self, head: Head, hidden: Array) -> None:
        self._head, self._hidden = head, from_buffer(FLOAT, float32s(hidden, "hidden"))
        if len(self._hidden) != head.width:
            raise ArgumentError(f"hidden must have {head.width} numbers, not {len(self._hidden)}")

    def _open(self, vocab: int) -> OpenRow:
        query, row = self._head._take_query(), ffi.new("lk_row *")
        check(lib.lk_head_row(query, self._hidden, row))
        return OpenRow(self, (row.logits, row.count, row.dtype), lambda: self._give_back(query))

    def _give_back(self, query: Any) -> None:
        report = ffi.new(_REPORT, (_REPORT_SIZE,))
        check(lib.lk_head_query_report(query, report))
        self.scored, self.fell_back, self.breached = (
            report.scored,
            report.whole_row,
            report.breached,
        )
        self._head._idle.append(query)

    def __len__(self) -> int:
        return self._head.vocab

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """The whole row, which is how the kernels and NumPy see it."""
        query, logits = self._head._take_query(), np.empty(len(self), np.float32)
        check(lib.lk_head_logits(query, self._hidden, from_buffer(FLOAT, logits)))
        self._give_back(query)
        return np.asarray(logits, dtype)

    def __repr__(self) -> str:
        return f"<HeadRow of {len(self)} tokens, {self.scored} scored>"
