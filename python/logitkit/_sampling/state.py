"""What a sampler carries from one token to the next: its history and its random numbers."""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._binding import c, require
from .._binding.arrays import Array, Ids, token_ids
from .._binding.borrowed import Borrowed
from .._binding.c import ffi, lib
from .._binding.errors import check, failure
from .._binding.library import MAX_HISTORY, MAX_VOCAB
from .._binding.threads import Lockable, locked, locked_to_read

HISTORY_FULL = f"a history holds at most {MAX_HISTORY} tokens"


class Attached(NamedTuple):
    """A setting that C only points to, and that Python must therefore keep alive."""

    value: Any = None
    c_objects: Sequence[Any] = (ffi.NULL,)  # each is passed to the setting's C function
    borrowed: Borrowed | None = None  # the array that a step will read in place


def check_attached(attached: dict[str, Attached]) -> None:
    """Before a step: are the arrays that it will read in place still there?"""
    for each in attached.values():
        if each.borrowed:
            each.borrowed.check()


def last_tokens(sampler: Any, n: int) -> Ids:
    """Copies up to n tokens from the end of an lk_sampler's history."""
    length = lib.lk_sampler_length(sampler)
    tokens = np.empty(min(n, length), np.int32)
    check(lib.lk_sampler_history(sampler, length - len(tokens), len(tokens), c.pointer(tokens)))
    return tokens


class SamplerState(Lockable):
    """The base class of Sampler, which owns its lk_sampler."""

    def __init__(self, vocab: int, seed: int | None, stream: int) -> None:
        super().__init__()
        self._vocab = require.integer("vocab", vocab, 1, MAX_VOCAB)
        self._c = ffi.gc(c.result(lib.lk_sampler_create, self._vocab, 0), lib.lk_sampler_destroy)
        self._attached: dict[str, Attached] = {}
        self.reseed(seed, stream)

    @locked_to_read
    def _get(self, function: Any, *arguments: Any) -> Any:
        return function(self._c, *arguments)

    @property
    def vocab(self) -> int:
        return self._vocab

    # ---- Random numbers

    def _seed_and_stream(self) -> tuple[int, int]:
        seed, stream = ffi.new("uint64_t *"), ffi.new("uint32_t *")
        check(self._get(lib.lk_sampler_get_seed, seed, stream))
        return seed[0], stream[0]

    @property
    def seed(self) -> int:
        return self._seed_and_stream()[0]

    @seed.setter
    def seed(self, seed: int) -> None:
        self.reseed(seed, self.stream)

    @property
    def stream(self) -> int:
        """Samplers with one seed and different streams draw independently."""
        return self._seed_and_stream()[1]

    @stream.setter
    @locked
    def stream(self, stream: int) -> None:
        self._reseed(self.seed, stream, is_random=lib.seed_is_random(self._c))

    @locked
    def reseed(self, seed: int | None = None, stream: int = 0) -> None:
        """Restarts the random numbers. Without a `seed`, the system gives a random one."""
        chosen = secrets.randbits(64) if seed is None else require.seed(seed)
        self._reseed(chosen, stream, is_random=seed is None)

    def _reseed(self, seed: int, stream: int, *, is_random: bool) -> None:
        check(lib.reseed(self._c, seed, require.integer("stream", stream, 0, 2**32 - 1), is_random))

    @property
    @locked_to_read
    def mu(self) -> float:
        """Mirostat's running limit on a token's surprise."""
        return float(c.result(lib.lk_sampler_get_mu, self._c))

    @mu.setter
    @locked
    def mu(self, mu: float) -> None:
        status = lib.lk_sampler_set_mu(self._c, require.number("mu", mu))
        check(status, f"mu must be finite, not {mu}")

    # ---- History

    @property
    def length(self) -> int:
        """The number of tokens of prompt and output that the history holds."""
        return int(self._get(lib.lk_sampler_length))

    @property
    def prompt_length(self) -> int:
        """How many tokens of the history are the prompt's."""
        return int(self._get(lib.lk_sampler_prompt_length))

    @property
    def history(self) -> Ids:
        """A copy of the prompt and output. An id outside the vocabulary, such as padding, is -1."""
        return np.asarray(self._get(last_tokens, MAX_HISTORY))

    @property
    def loop(self) -> int:
        """If the output ends in `loop_count` copies of a block of tokens, its length; else 0."""
        return int(self._get(lib.lk_sampler_loop))

    @property
    def in_reasoning(self) -> bool:
        """Whether the history ends after a `reasoning_start` that has not been closed."""
        return bool(self._get(lib.lk_sampler_in_reasoning))

    @locked
    def prompt(self, tokens: Array) -> None:
        """Appends tokens, and makes all history so far the prompt. Padding ids are fine."""
        ids = c.pointer(token_ids(tokens, "the prompt"))
        check(lib.lk_sampler_prompt(self._c, ids, len(ids)), HISTORY_FULL)

    @locked
    def accept(self, tokens: int | Array) -> None:
        """Appends one token of output, or several: all or none."""
        if type(tokens) is int and 0 <= tokens < self._vocab:
            status = lib.lk_sampler_accept(self._c, tokens)
        else:
            ids = c.pointer(token_ids(tokens, "a token", self._vocab))
            status = lib.lk_sampler_accept_n(self._c, ids, len(ids))
        if status:
            raise failure(status, HISTORY_FULL)

    @locked
    def rewind(self, n: int = 1) -> None:
        """Undoes the last n tokens, of the prompt too, so that the same logits give them again.

        To draw another token in place of one, use `backtrack`. To shift a context, use `forget`.
        """
        check(lib.lk_sampler_rewind(self._c, require.integer("n", n, 0, self.length)))

    @locked
    def backtrack(self, n: int = 1) -> None:
        """Removes the last n tokens, so that others can be drawn, with fresh random numbers."""
        check(lib.lk_sampler_backtrack(self._c, require.integer("n", n, 0, self.length)))

    @locked
    def forget(self, n: int, keep: int = 0) -> None:
        """Drops the n tokens after the first `keep`, for a context shift or endless generation.

        The random numbers, min_tokens and mirostat go on as if nothing was dropped. Penalties,
        n-grams and DRY see only what is left.
        """
        keep = require.integer("keep", keep, 0, self.length)
        check(lib.lk_sampler_forget(self._c, keep, require.integer("n", n, 0, self.length - keep)))

    @locked
    def reserve(self, tokens: int) -> None:
        """Makes room for a history of this many tokens in all."""
        check(lib.lk_sampler_reserve(self._c, require.integer("tokens", tokens, 0, MAX_HISTORY)))
