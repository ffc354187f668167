"""Sampling straight from a hidden state, without most of the LM head's matrix multiplication."""

import os
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .._binding import c, callbacks, require
from .._binding.arrays import Array, Floats, Ids, as_numpy, float32s
from .._binding.c import ffi, lib
from .._binding.errors import ArgumentError, failure
from .._binding.files import MappedFile, c_path, check_file
from .head_rows import HeadRow, Index, share_passes
from .head_weights import Weights
from .pool import Pool
from .sampler import Sampler

Decode = Callable[[Ids, int], tuple[Array, Array]]

_BAD_WEIGHTS = "each weight must be finite and at most 1e12 in size, and each bias finite or -inf"
_ROUNDINGS = {"float32": lib.LK_F32, "float16": lib.LK_F16, "bfloat16": lib.LK_BF16}


class Head:
    """A model's LM head, with an index that finds the few tokens whose logits a step needs.

    `weights` has a row for each token, and is read in place. `states` are some 500 hidden states of
    varied text: they change speed, never a token. `risk` bounds the chance that a step's token
    differs from the full LM head's, and 0 asks for a proof. `progress` is called with the share of
    the build that is done. `threads` share the build and each step; None is one for each core.

    The keywords `scale`, `soft_cap`, `rounding` (a dtype) and `transform` (a function of logits)
    are what the model does after the matrix multiplication, in this order. They are no part of the
    index, so `load` and `open_or_build` take them too.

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
        **after: Any,
    ) -> None:
        self._describe_model(weights, bias, threads, **after)
        samples, risk = _sample_states(states, self.width), require.below_one("risk", risk)
        inputs = c.pointer(samples), len(samples), risk, self._build_options(seed, progress)
        self._use(c.result(lib.lk_head_build, self._weights.c, *inputs, invalid=_BAD_WEIGHTS))
        self.built = True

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
        `max_bytes`, by default 2 GiB. A cache that cannot be written is no error.
        """
        head, made = cls.__new__(cls), ffi.new("lk_head **")
        head._describe_model(weights, bias, threads, **after)
        setup = c.struct(
            "lk_head_setup",
            decode=ffi.NULL if _function("decode", decode) is None else lib.on_decode,
            context=callbacks.context(_decode, decode, head.width, head.vocab),
            batch=require.integer("batch", batch, 1),
            options=head._build_options(seed, progress),
            folder=ffi.NULL if folder is None else ffi.new("char[]", c_path(folder)),
        )
        if max_bytes is not None:
            setup.max_bytes = require.integer("max_bytes", max_bytes, 1, 2**64 - 1)
        risk = require.below_one("risk", risk)
        status = lib.lk_head_open_or_build(head._weights.c, risk, setup, made)
        check_file(status, folder, f"{_BAD_WEIGHTS}; decode's states are limited as weights are")
        head.built = setup.built
        return head._use(made[0])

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
        head._describe_model(weights, bias, threads, **after)
        saved = ffi.from_buffer(file.bytes)
        if status := lib.lk_head_open(head._weights.c, saved, len(saved), made):
            error = failure(status, _BAD_WEIGHTS)
            raise type(error)(f"cannot load {file.name!r}: {error}")
        return head._use(made[0], file)

    @staticmethod
    def pays(sampler: Sampler, states: int = 1) -> bool:
        """Whether this sampler is likely to be faster with a Head than with the full LM head,
        in a batch of so many hidden states. It needs no index, so ask before building one."""
        count = require.integer("states", states)
        return bool(require.instance("sampler", sampler, Sampler)._get(lib.lk_head_pays, count))

    def _describe_model(
        self,
        weights: Array,
        bias: Array | None,
        threads: int | None,
        scale: float | None = None,
        soft_cap: float | None = None,
        rounding: object = None,
        transform: Callable[[Floats], Array] | None = None,
    ) -> None:
        self._weights = Weights(weights, bias)
        self._pool = None if threads == 1 else Pool(1, threads)
        self._threads = () if self._pool is None else self._pool._for_head()
        dtype = "float32" if rounding is None else getattr(rounding, "__name__", str(rounding))
        require.one_of("rounding", dtype := dtype.removeprefix("torch."), _ROUNDINGS)
        self._query_options = options = c.struct(
            "lk_head_query_options",
            threads=self._threads,
            scale=_factor("scale", scale),
            soft_cap=_factor("soft_cap", soft_cap),
            rounding=_ROUNDINGS[dtype],
            transform=ffi.NULL if _function("transform", transform) is None else lib.on_transform,
            context=callbacks.context(_transform, transform),
        )
        if strided := self._weights.strided:  # its scorer and the transform must share one context
            strided.transform, options.context = options.context, strided
            options.score_state = ffi.addressof(lib, "score_strided")
            if transform is not None:
                options.transform = ffi.addressof(lib, "transform_strided")

    def _build_options(self, seed: int, progress: Any) -> Any:
        # Even with nobody to tell, coming back to Python lets Ctrl-C stop the build.
        context = callbacks.context(float if _function("progress", progress) is None else progress)
        fields = {"threads": self._threads, "progress": lib.on_progress, "context": context}
        return c.struct("lk_head_build_options", seed=require.seed(seed), **fields)

    def _use(self, made: Any, file: MappedFile | None = None) -> "Head":
        self._index = Index(made, self._weights, self._query_options, file)
        self._weights.protect()
        return self

    @property
    def vocab(self) -> int:
        return self._weights.vocab

    @property
    def width(self) -> int:
        """The length of a hidden state."""
        return self._weights.width

    @property
    def risk(self) -> float:
        return float(self._index.info.risk)

    @property
    def nbytes(self) -> int:
        """The size of the index."""
        return int(self._index.info.byte_count)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Saves the index. The file is never half written, and a head that has loaded the old one
        goes on with that. A symbolic link is followed."""
        if self._index.file:
            self._index.file.check()
        status = lib.lk_head_save(self._index.c, os.path.realpath(c_path(path)))
        check_file(status, path, f"cannot save to {os.fspath(path)!r}: it is not a regular file")

    def row(self, hidden: Array) -> HeadRow:
        """Stands for `logits(hidden)` wherever a row of logits goes. The state is copied."""
        return HeadRow(self, hidden)

    def rows(self, states: Array) -> list[HeadRow]:
        """A row for each hidden state of a matrix, as for a batch or speculative decoding.

        They share one pass over the index. The states are copied.
        """
        each: Any = states if isinstance(states, list | tuple) else float32s(states, "states", 2)
        return share_passes([HeadRow(self, hidden) for hidden in each])

    def logits(self, hidden: Array) -> Floats:
        """All the logits of a hidden state."""
        return np.asarray(self.row(hidden))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Head cannot be pickled or copied; share it, or save and load it")

    def __repr__(self) -> str:
        return f"<Head of {self.vocab} x {self.width}, risk {self.risk:g}, {self.nbytes} bytes>"


def _factor(name: str, value: float | None) -> float:
    return 0 if value is None else require.number_in(name, value, 1e-30, 1e30)


def _function(name: str, value: Any) -> Any:
    if value is not None and not callable(value):
        raise TypeError(f"{name} must be a function or None, not {value!r}")
    return value


def _sample_states(states: Array | None, width: int) -> Floats:
    """Any leading axes, such as a batch and its positions, become one."""
    array = np.empty(0) if states is None else as_numpy(states, "states")
    if array.size == 0:
        return np.empty((0, width), np.float32)
    if array.shape[-1:] != (width,):
        raise ArgumentError(f"states has the shape {array.shape}, but weights a width of {width}")
    if not np.abs(samples := float32s(array.reshape(-1, width), "states", 2)).max() <= 1e12:
        raise ArgumentError("each number in states must be finite and at most 1e12 in size")
    return samples


def _write(result: Any, name: str, shape: tuple[int, ...], out: Any) -> None:
    """Gives C what a function of the caller's has returned."""
    if (array := float32s(result, name, len(shape))).shape != shape:
        raise ArgumentError(f"{name} must have the shape {shape}, not {array.shape}")
    ffi.memmove(out, array, array.nbytes)


def _decode(decode: Decode, width: int, vocab: int, *from_c: Any) -> None:
    tokens, n, position, states_out, logits_out = from_c
    states, logits = decode(c.copied(tokens, n, np.int32), position)
    _write(states, "decode's states", (n, width), states_out)
    _write(logits, "decode's logits", (n, vocab), logits_out)


def _transform(transform: Any, logits: Any, n: int) -> None:
    with np.errstate(all="ignore"):  # the library tries it on floats of every size
        _write(transform(c.copied(logits, n, np.float32)), "transform's result", (n,), logits)
