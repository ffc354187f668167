"""Sampling from logits that tensor parallelism has split over the ranks of `torch.distributed`.

    from logitkit import distributed
    token = distributed.sample(sampler, my_logits, my_first_id, accept=True)

Every rank makes the call, and gets the token that `Sampler.sample` would give on all the logits.
"""

import threading
from typing import Any

import torch
import torch.distributed as dist

from ._binding import c, callbacks, require
from ._binding.arrays import Array
from ._binding.c import ffi, lib
from ._binding.errors import ArgumentError, failure, from_callbacks
from ._binding.rows import c_array, masked, read_row
from ._binding.threads import this_thread
from ._sampling.sampler import Sampler, require_samplers, run_steps
from ._sampling.state import HISTORY_FULL

__all__ = ["sample"]

_REFUSED = f"another rank was given a bad argument, or its history is full: {HISTORY_FULL}"


class _Link:
    """An lk_group. It serves any process group of its size, one call at a time."""

    def __init__(self, rank: int, ranks: int) -> None:
        self.group: Any = None
        self.has_exchanged = False
        self._ranks, self._context = ranks, callbacks.context(self._all_gather)
        limit = f"a group has at most {lib.LK_MAX_RANKS} ranks, not {ranks}"
        inputs = rank, ranks, lib.on_all_gather, self._context
        self._c = ffi.gc(
            c.result(lib.lk_group_create, *inputs, invalid=limit), lib.lk_group_destroy
        )

    def exchange(self, shards: Any) -> int:
        self.has_exchanged = True
        return int(lib.lk_sample_shards(self._c, shards))

    def _all_gather(self, mine: Any, everybody: Any, size: int) -> None:
        # These are copies, as the transport may still use them after it has timed out.
        sent = torch.from_numpy(c.copied(mine, size, "uint8"))
        received = sent.new_empty((self._ranks, size))
        dist.all_gather(list(received), sent, group=self.group)
        ffi.memmove(everybody, received.numpy(), self._ranks * size)


class _Links(threading.local):
    def __init__(self) -> None:
        self.known: dict[tuple[int, int, int], _Link] = {}

    def to(self, group: Any) -> _Link:
        rank, ranks = dist.get_rank(group), dist.get_world_size(group)
        if rank < 0:
            raise ArgumentError("this process is not in the group")
        if (key := (this_thread.depth, rank, ranks)) not in self.known:
            self.known[key] = _Link(rank, ranks)
        link = self.known[key]
        link.group, link.has_exchanged = group, False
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
    """Draws a token from all ranks' slices of the logits. This rank's starts at the id `start`.

    The slices follow each other in rank order; they may be uneven, empty, or padded past the
    vocabulary. All ranks need equal samplers, so give them a `seed`, and the same `bitmask`, which
    is for the whole vocabulary. `group` must carry CPU tensors, as gloo does.

    A fault on one rank raises an exception on all, and changes no sampler. If the transport
    itself fails, its exception is raised.
    """
    link, waiting = _links.to(group), len(from_callbacks.errors)
    try:
        samplers = require_samplers([sampler])
        rows = [masked(read_row(logits), bitmask, sampler.vocab, sampler.vocab)]
        shards = c.struct(
            "lk_shards",
            rows=1,
            samplers=ffi.new("lk_sampler *[]", [sampler._c]),
            slices=c_array(rows),
            start=require.integer("start", start),
            accept=bool(accept),
            tokens=ffi.new("int32_t *"),
            statuses=ffi.new("lk_status *"),
        )
        if status := run_steps(samplers, rows, lambda: link.exchange(shards)) or shards.statuses[0]:
            raise failure(status, _REFUSED)
        return int(shards.tokens[0])
    except Exception:
        if not link.has_exchanged:  # the others are waiting for this rank
            link.exchange(ffi.NULL)
        raise
    finally:
        link.group = None
        del from_callbacks.errors[waiting:]  # a stage's, where another rank's fault came first
