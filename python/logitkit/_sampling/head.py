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
    Ids,
    OpenRow,
    Source,
    as_float32,
    float32s,
    floats,
    from_buffer,
    widened,
)
from .._binding.errors import ArgumentError, Error, check, choice, failure, real, whole, within
from .._binding.files import MappedFile, c_path, check_file
from .._binding.threads import holding
from .head_weights import CHANGED, Weights, sized
from .pool import Pool
from .sampler import Sampler

Decode = Callable[[Ids, int], tuple[Array, Array]]
Transform = Callable[[Floats], Array]

_BAD_WEIGHTS = "each weight must be finite and at most 1e12 in size, and each bias finite or -inf"
_REPORT, _REPORT_SIZE = ffi.typeof("lk_head_report *"), ffi.sizeof("lk_head_report")
_ROUNDINGS = {"float32": lib.LK_F32, "float16": lib.LK_F16, "bfloat16": lib.LK_BF16}
_STATES_A_PASS = 16  # each needs a query, of some bytes for each token


def _on_progress(context: Any, done: float) -> bool:
    ffi.from_handle(context)(done)
    return True


def _on_decode(context: Any, tokens: Any, n: int, position: int, *outputs: Any) -> bool:
    decode, *lengths = ffi.from_handle(context)
    results = decode(np.array(ffi.unpack(tokens, n), np.int32), position)
    for name, result, length, out in zip(
        ("states", "logits"), results, lengths, outputs, strict=True
    ):
        array = as_float32(*floats(result, f"decode's {name}", 2))
        if array.shape != (n, length):
            raise ArgumentError(
                f"decode's {name} must have the shape {n, length}, not {array.shape}"
            )
        ffi.memmove(out, np.ascontiguousarray(array), array.nbytes)
    return True


def _on_transform(context: Any, logits: Any, n: int) -> bool:
    values = np.frombuffer(ffi.buffer(logits, 4 * n), np.float32).copy()
    with np.errstate(all="ignore"):  # the library tries it on floats of every size
        result = float32s(ffi.from_handle(context)(values), "transform's result")
    if len(result) != n:
        raise ArgumentError(f"transform gave {len(result)} numbers for {n}")
    ffi.memmove(logits, result, 4 * n)
    return True


callbacks.define("on_progress", _on_progress, failed=False)
callbacks.define("on_decode", _on_decode, failed=False)
callbacks.define("on_transform", _on_transform, failed=False)


def _function(name: str, value: Any) -> Any:
    if value is not None and not callable(value):
        raise TypeError(f"{name} must be a function or None, not {value!r}")
    return value


def _risk(value: float) -> float:
    if not 0 <= real("risk", value) < 1:
        raise ArgumentError(f"risk must be at least 0 and below 1, not {value!r}")
    return float(value)


def _factor(name: str, value: float | None) -> float:
    """0 is how the library leaves one out."""
    return 0 if value is None else within(name, value, 1e-30, 1e30)


class Head:
    """A model's LM head, with an index that finds the few tokens that can matter.

    `weights` has a row for each token, and is read in place. `states` are some 500 hidden states of
    varied text: they change speed, never a token. `risk` bounds the chance that a step's token is
    not the whole row's, and 0 asks for a proof. `progress` is called with the share of the build
    that is done. `threads` share the build and each step; None is one for each physical core.

    `scale`, `soft_cap`, `rounding` and `transform` are what the model does after the matrix
    multiplication, in this order. They are no part of the index, so `load` and `open_or_build`
    take them too.

    A head never changes, so threads may share it.
    """

    built = False
    """Whether the index was built for this object, and not read from a file."""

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
        scale: float | None = None,
        soft_cap: float | None = None,
        rounding: object = None,
        transform: Transform | None = None,
    ) -> None:
        self._prepare(weights, bias, threads, scale, soft_cap, rounding, transform)
        samples, made = _states(states, self.width), ffi.new("lk_head **")
        options, _listener = self._build_options(seed, progress)
        inputs = self._weights.c, from_buffer(FLOAT, samples), len(samples), _risk(risk), options
        check(lib.lk_head_build(*inputs, made), _BAD_WEIGHTS)
        self.built = True
        self._adopt(made[0], None)

    @classmethod
    def open_or_build(
        cls,
        weights: Array,
        decode: Decode | None,
        bias: Array | None = None,
        risk: float = 1e-9,
        *,
        folder: str | os.PathLike[str] | None = None,
        max_bytes: int | None = None,
        batch: int = lib.LK_HEAD_MAX_TEXTS,
        seed: int = 0,
        threads: int | None = 1,
        progress: Callable[[float], object] | None = None,
        **after: Any,
    ) -> "Head":
        """Opens the cached index of these weights, or else builds it and saves it there.

        For a build, `decode(tokens, position)` runs the model on one more token of up to `batch`
        texts, which are new at position 0, and returns their hidden states and their logits. If it
        is None, an index that is not in the cache is a FileNotFoundError.

        `folder` is the user's cache folder by default, and "" is no cache. Its indexes take at most
        `max_bytes`, by default 2 GiB. One that cannot be written costs only time.
        """
        head, made = cls.__new__(cls), ffi.new("lk_head **")
        head._prepare(weights, bias, threads, **after)
        options, _listener = head._build_options(seed, progress)
        model = ffi.new_handle((_function("decode", decode), head.width, head.vocab))
        path = ffi.NULL if folder is None else ffi.new("char[]", c_path(folder))
        setup = sized(
            "lk_head_setup",
            decode=ffi.NULL if decode is None else lib.on_decode,
            context=model,
            batch=whole("batch", batch, 1),
            options=options,
            folder=path,
            max_bytes=0 if max_bytes is None else whole("max_bytes", max_bytes, 1, 2**64 - 1),
        )
        status = lib.lk_head_open_or_build(head._weights.c, _risk(risk), setup, made)
        check_file(status, folder, f"{_BAD_WEIGHTS}; decode's states are limited as weights are")
        head.built = setup.built
        head._adopt(made[0], None)
        return head

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        weights: Array,
        bias: Array | None = None,
        *,
        threads: int | None = 1,
        **after: Any,
    ) -> "Head":
        """Maps a saved index. It is an ArgumentError unless it is whole and of these weights."""
        head, file, made = cls.__new__(cls), MappedFile(path), ffi.new("lk_head **")
        head._prepare(weights, bias, threads, **after)
        saved = from_buffer(file.bytes)
        if status := lib.lk_head_open(head._weights.c, saved, len(saved), made):
            error = failure(status, _BAD_WEIGHTS)
            raise type(error)(f"cannot load {file.name!r}: {error}")
        head._adopt(made[0], file)
        return head

    @staticmethod
    def pays(sampler: Sampler, states: int = 1) -> bool:
        """Whether this sampler is likely to draw faster from a head's rows than from the model's
        own logits, in a batch of so many states. It needs no index, so ask before building one."""
        if not isinstance(sampler, Sampler):
            raise TypeError(f"sampler must be a Sampler, not {type(sampler).__name__}")
        count = whole("states", states)
        return holding((), lambda: bool(lib.lk_head_pays(sampler._c, count)), only_read=[sampler])

    def _prepare(
        self,
        weights: Array,
        bias: Array | None,
        threads: int | None,
        scale: float | None = None,
        soft_cap: float | None = None,
        rounding: object = None,
        transform: Transform | None = None,
    ) -> None:
        self._weights = Weights(weights, bias)
        self._writes: int | None = self._weights.writes()  # when they last matched the index
        self._pool = None if threads == 1 else Pool(1, threads)
        self._threads = () if self._pool is None else self._pool._for_head()
        name = "float32" if rounding is None else getattr(rounding, "__name__", str(rounding))
        name = name.removeprefix("torch.")
        choice("rounding", name, _ROUNDINGS)
        self._transform = ffi.new_handle(_function("transform", transform))
        self._query_options = options = sized(
            "lk_head_query_options",
            threads=self._threads,
            scale=_factor("scale", scale),
            soft_cap=_factor("soft_cap", soft_cap),
            rounding=_ROUNDINGS[name],
            transform=ffi.NULL if transform is None else lib.on_transform,
            context=self._transform,
        )
        if scorer := self._weights.scorer:  # the two callbacks share one context
            scorer.transform, options.context = self._transform, scorer
            options.score_state = ffi.addressof(lib, "score_strided")
            if transform is not None:
                options.transform = ffi.addressof(lib, "transform_strided")

    def _build_options(self, seed: int, progress: Any) -> tuple[Any, Any]:
        """An lk_head_build_options, and what must live while it is used."""
        # Even with nothing to tell, coming back to Python lets Ctrl-C stop the build.
        listener = ffi.new_handle(float if _function("progress", progress) is None else progress)
        seed = whole("seed", seed, 0, 2**64 - 1)
        fields = {"threads": self._threads, "progress": lib.on_progress, "context": listener}
        return sized("lk_head_build_options", seed=seed, **fields), listener

    def _adopt(self, c: Any, file: MappedFile | None) -> None:
        self._c, self._file = ffi.gc(c, lib.lk_head_destroy), file
        self._info = sized("lk_head_info")
        check(lib.lk_head_describe(self._c, self._info))
        self._idle = [self._new_query()]  # those that no call is using
        self._weights.protect()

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
        old one goes on with that. A link is followed."""
        if self._file:
            self._file.check()
        status = lib.lk_head_save(self._c, os.path.realpath(c_path(path)))
        check_file(status, path, f"cannot save to {os.fspath(path)!r}: it is not a regular file")

    def row(self, hidden: Array) -> "HeadRow":
        """Stands for `logits(hidden)` wherever a row goes. The state is copied."""
        return HeadRow(self, hidden)

    def rows(self, states: Array) -> list["HeadRow"]:
        """A row for each state of a matrix, as for a batch or a draft. They read the index once
        between them. The states are copied."""
        is_list = isinstance(states, list | tuple)
        each: Any = states if is_list else as_float32(*floats(states, "states", 2))
        rows = [self.row(hidden) for hidden in each]
        for first in range(0, len(rows) - 1, _STATES_A_PASS):  # a lone row shares nothing
            together = rows[first : first + _STATES_A_PASS]
            shared = _SharedPass(self, [row._state for row in together])
            for place, row in enumerate(together):
                row._pass, row._place = shared, place
        return rows

    def logits(self, hidden: Array) -> Floats:
        """The whole row."""
        return np.asarray(self.row(hidden))

    def _new_query(self) -> Any:
        made = ffi.new("lk_head_query **")
        status = lib.lk_head_query_create(self._c, self._query_options, made)
        check(status, "transform must never decrease, and give no NaN")
        return ffi.gc(made[0], lib.lk_head_query_destroy)

    def _take_query(self) -> Any:
        """Each call has a query to itself, so rows need no locks and hold little memory."""
        try:
            return self._idle.pop()
        except IndexError:
            return self._new_query()

    def _check_memory(self) -> None:
        """Call this before each use."""
        if self._file:
            self._file.check()
        if (writes := self._weights.writes()) != self._writes:
            made = ffi.new("lk_head **")
            if lib.lk_head_open(self._weights.c, self._info.bytes, self.nbytes, made):
                raise Error(CHANGED)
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


class _SharedPass:
    """One pass over the index for several rows, which the first of them to be used makes."""

    def __init__(self, head: Head, states: list[Floats]) -> None:
        self._head, self._to_screen = head, [states]
        self._ready: dict[int, tuple[Any, Any]] = {}

    def take(self, place: int) -> tuple[Any, Any] | None:
        """A query and its lk_row. None if that was used, or another thread is still making it."""
        try:
            states = self._to_screen.pop()
        except IndexError:
            return self._ready.pop(place, None)
        # They come back in the order of the rows, and a query expects a step like its last.
        queries = [self._head._take_query() for _ in states][::-1]
        rows, hidden = ffi.new("lk_row[]", len(states)), from_buffer(FLOAT, np.stack(states))
        check(lib.lk_head_rows(queries, hidden, len(states), rows))
        ready = {i: (query, _fields(rows[i])) for i, query in enumerate(queries)}
        taken, self._ready = ready.pop(place), ready
        return taken

    def __del__(self) -> None:
        self._head._idle.extend(query for query, _ in self._ready.values())


def _fields(row: Any) -> tuple[Any, ...]:
    return row.logits, row.count, row.dtype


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

    _pass: _SharedPass | None = None
    _place = 0

    def __init__(self, head: Head, hidden: Array) -> None:
        self._head, self._state = head, float32s(hidden, "hidden")
        if len(self._state) != head.width:
            raise ArgumentError(f"hidden must have {head.width} numbers, not {len(self._state)}")

    def _open(self, vocab: int) -> OpenRow:
        self._head._check_memory()
        if self._pass and (ready := self._pass.take(self._place)):
            query, fields = ready
        else:
            query, row = self._head._take_query(), ffi.new("lk_row *")
            check(lib.lk_head_row(query, from_buffer(FLOAT, self._state), row))
            fields = _fields(row)
        return OpenRow(self, fields, lambda: self._give_back(query))

    def _give_back(self, query: Any) -> None:
        report = ffi.new(_REPORT, (_REPORT_SIZE,))
        check(lib.lk_head_query_report(query, report))
        self.scored, self.fell_back, self.breached = (
            report.scored,
            report.whole_row,
            report.breached,
        )
        if report.mismatch:  # this step has used the whole row, and the next use raises
            self._head._writes = None
        else:
            self._head._idle.append(query)

    def __len__(self) -> int:
        return self._head.vocab

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """The whole row, which is how the kernels and NumPy see it."""
        self._head._check_memory()
        query, logits = self._head._take_query(), np.empty(len(self), np.float32)
        hidden, out = from_buffer(FLOAT, self._state), from_buffer(FLOAT, logits)
        check(lib.lk_head_logits(query, hidden, out))
        self._give_back(query)
        return np.asarray(logits, dtype)

    def __repr__(self) -> str:
        return f"<HeadRow of {len(self)} tokens, {self.scored} scored>"
