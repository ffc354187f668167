"""Ctrl-C before each bytecode of a call in turn, raised from a trace function."""

import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from reference import noise

import logitkit as lk
from logitkit._binding.threads import this_thread

V = 32
ROWS = noise(3, V)
PACKAGE = lk.__path__[0]


def interrupted(call, point):
    """Whether the call got as far as that bytecode of the package."""
    count = itertools.count()

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and next(count) == point:
            raise KeyboardInterrupt
        return trace

    sys._getframe().f_trace_opcodes = True  # Python 3.12 wants this before settrace
    sys.settrace(trace)
    try:
        # A handler that is cut short leaves its exception set. A generator keeps that to itself.
        next(call() for _ in "1")
    except KeyboardInterrupt:
        return True
    except lk.ArgumentError:
        pass
    finally:
        sys.settrace(None)
    return False


DIVERSITIES = [lk.Diversity(noise(V, 4, seed=seed), strength=seed) for seed in (1, 2, 3)]


def halve(survivors):
    survivors.logits /= 2


def make_world():
    first = lk.Sampler(V, seed=1, top_k=20, allowed_ids=range(24), diversity=DIVERSITIES[0])
    second = lk.Sampler(V, seed=2, stream=3, bias={1: 2}, diversity=DIVERSITIES[1])
    first.stages = lk.Stage("halve", halve, after="top_k")
    first.accept([1, 2, 3])
    second.accept([4])
    search = lk.BeamSearch(second, width=2, max_tokens=4)
    return SimpleNamespace(
        first=first, second=second, third=lk.Sampler(V, seed=3), pool=lk.Pool(V, 1), search=search
    )


def state_of(world):
    """What Python says of each object, and what C does with it."""
    samplers = [world.first, world.second, world.third]
    said = [
        (s.seed, s.stream, s.length, s.top_k, s.bias, s.allowed_ids, s.stages) for s in samplers
    ]
    done = [(s.diversity, s.distribution(ROWS[0]).tolist()) for s in samplers]
    draws = [s.sample(np.zeros(V)) for s in samplers * 4]
    return said, done, draws, world.pool.sample(samplers, ROWS).tolist(), world.search.live


CALLS = {
    "attribute": lambda w: setattr(w.first, "allowed_ids", [5, 6]),
    "set": lambda w: w.first.set(top_k=3, diversity=DIVERSITIES[2], bias={2: 1}),
    "set that fails": lambda w: w.first.set(diversity=None, top_k=3, top_p=2),
    "stages": lambda w: w.second.set(stages=[lk.Stage("new", halve)], dense_bias=ROWS[2]),
    "reset": lambda w: w.first.reset(),
    "reseed": lambda w: w.first.reseed(7, 8),
    "copy_from": lambda w: w.first.copy_from(w.second),
    "accept": lambda w: w.first.accept([5, 6]),
    "rewind": lambda w: w.first.rewind(2),
    "backtrack": lambda w: w.first.backtrack(2),
    "forget": lambda w: w.first.forget(1, keep=1),
    "sample": lambda w: w.first.sample(ROWS[0], accept=True),
    "sample_logprobs": lambda w: w.first.sample_logprobs(ROWS[0], accept=True),
    "sparse": lambda w: w.second.sample(lk.SparseRow([9, 2], [1.0, 2.0]), accept=True),
    "pool": lambda w: w.pool.sample([w.second, w.third], ROWS[:2], accept=True),
    "verify_draft": lambda w: lk.verify_draft(w.first, ROWS[:2], [4]),
    "advance": lambda w: w.search.advance(ROWS[:1]),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_ctrl_c_leaves_the_old_state_or_the_new_and_no_lock_held(call):
    finished = make_world()
    assert not interrupted(lambda: call(finished), -1)
    allowed = state_of(make_world()), state_of(finished)
    for point in itertools.count():
        world = make_world()
        if not interrupted(lambda world=world: call(world), point):
            break
        locks = [each._lock for each in vars(world).values()]
        assert not any(lock._is_owned() for lock in locks), point
        assert this_thread.depth == 0, point
        assert state_of(world) in allowed, point
    assert point > 20
