"""Sampling from a row that is split over the ranks of `torch.distributed`.

    from logitkit import distributed
    token = distributed.sample(sampler, my_logits, my_first_id, accept=True)

Every rank makes the call, and gets the token that `Sampler.sample` would give on the whole row.
"""

import threading
from typing import Any

import torch
import torch.distributed as dist

from logitkit._core import ffi, lib

from ._binding.arrays import UINT32, Array, bitmask_words, from_buffer, read_row
from ._binding.callbacks import define
from ._binding.errors import ArgumentError, check, failure, raised, whole
from ._binding.threads import this_thread
from ._sampling.sampler import HISTORY_FULL, Sampler, samplers_in, using

__all__ = ["sample"]

_SIZE = ffi.sizeof("lk_shards")
_REFUSED = f"another rank was given a bad argument, or its history is full: {HISTORY_FULL}"


class _Link:
    """An lk_group. It serves any process group of its size, one call at a time."""

    def __init__(self, rank: int, ranks: int) -> None:
        self.ranks = ranks
        self.group: Any = None
        self.called = False
        self._handle = ffi.new_handle(self)
        made = ffi.new("lk_group **")
        status = lib.lk_group_create(rank, ranks, lib.on_all_gather, self._handle, made)
        check(status, f"a group has at most {lib.LK_MAX_RANKS} ranks, not {ranks}")
        self._c = ffi.gc(made[0], lib.lk_group_destroy)

    def call(self, shards: Any) -> int:
        self.called = True
        return int(lib.lk_sample_shards(self._c, shards))


def _all_gather(context: Any, mine: Any, everybody: Any, size: int) -> bool:
    link: _Link = ffi.from_handle(context)
    # These are copies, as the transport may still use them after it has timed out.
    sent = torch.frombuffer(bytearray(ffi.buffer(mine, size)), dtype=torch.uint8)
    received = sent.new_empty((link.ranks, size))
    dist.all_gather(list(received), sent, group=link.group)
    ffi.memmove(everybody, received.numpy(), link.ranks * size)
    return True


define("on_all_gather", _all_gather, failed=False)


class _Links(threading.local):
    def __init__(self) -> None:
        self.known: dict[tuple[int, int, int], _Link] = {}

    def to(self, group: Any) -> _Link:
        rank, ranks = dist.get_rank(group), dist.get_world_size(group)
        if rank < 0:
            raise ArgumentError("this process is not in the group")
        key = this_thread.depth, rank, ranks
        if key not in self.known:
            self.known[key] = _Link(rank, ranks)
        link = self.known[key]
        link.group, link.called = group, False
        return link


_links = _Links()


def sample(
    sampler: Sampler,
    logits: Array,
    start: int,
    group: Any = None,
    accept: bool = False,
    *,
    bitmask: Array | None = None,
) -> int:
    """Draws a token from this rank's slice of the row, whose first id is `start`, and the others'.

    The slices follow each other in rank order; they may be uneven, empty, or padded past the
    vocabulary. All ranks need equal samplers, so give them a `seed`, and the same `bitmask`, which
    is the whole row's. `group` must carry CPU tensors, as gloo does.

    A fault on one rank raises an exception on all, and changes no sampler. If the transport
    itself fails, its exception is raised.
    """
    link, waiting = _links.to(group), len(raised.errors)
    try:
        return _draw(link, samplers_in([sampler])[0], logits, start, accept, bitmask)
    except Exception:
        if not link.called:  # the others are waiting for this rank
            link.call(ffi.NULL)
        raise
    finally:
        link.group = None
        del raised.errors[waiting:]  # a stage's, where another rank's fault came first


def _draw(link: _Link, sampler: Sampler, logits: Any, start: int, accept: bool, mask: Any) -> int:
    row = read_row(logits)
    if mask is not None:
        words = bitmask_words(mask, sampler.vocab, sampler.vocab)
        row[0] += (from_buffer(UINT32, words), len(words))
    token, of_row = ffi.new("int32_t *"), ffi.new("lk_status *")
    fields = {
        "size": _SIZE,
        "rows": 1,
        "samplers": ffi.new("lk_sampler *[]", [sampler._c]),
        "slices": ffi.new("lk_row[]", row),
        "start": whole("start", start),
        "accept": bool(accept),
        "tokens": token,
        "statuses": of_row,
    }
    if status := using([sampler], link.call, ffi.new("lk_shards *", fields)) or of_row[0]:
        raise failure(status, _REFUSED)
    return int(token[0])
