import copy
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

import logitkit as lk

ROW = np.array([0, 1, 2, 0.5, -1, 1.5, 0], np.float32)
SETTINGS = {
    "mirostat": 2,
    "mirostat_tau": 2,
    "order": ["top_k"],
    "bias": {1: 0.1},
    "sequence_bias": [([2, 3], 0.3)],
    "banned_sequences": [[2, 2]],
    "dry_breakers": [[1], [4, 5]],
    "source": [-1, 3],
    "exempt_tokens": [6],
    "reasoning_start": [0],
    "reasoning_end": [4, 6],
    "reasoning_budget": 5,
}


def used(kind=lk.Sampler, **more):
    sampler = kind(7, seed=9, stream=2, **SETTINGS, **more)
    sampler.prompt([-100, 0])
    run(sampler)
    sampler.forget(3, keep=1)
    sampler.backtrack(1)
    return sampler


def run(sampler):
    return [sampler.sample(ROW, accept=True) for _ in range(30)]


def lower_the_first(survivors):
    survivors.logits[0] -= 1


class Tagged(lk.Sampler):
    pass


def test_a_pickled_sampler_goes_on_and_rewinds_as_its_original():
    sampler = used()
    moved = pickle.loads(pickle.dumps(sampler))
    assert (moved.seed, moved.stream, moved.settings) == (9, 2, sampler.settings)
    assert moved.history.tolist() == sampler.history.tolist()
    assert (moved.history[0], moved.prompt_length) == (-1, 1)
    moved.rewind(10)
    sampler.rewind(10)
    assert run(moved) == run(sampler)


def test_saved_bytes_go_on_in_another_process():
    sampler = used()
    program = (
        "import sys, logitkit; s = logitkit.Sampler.load(sys.stdin.buffer.read());"
        f"print([s.sample({ROW.tolist()}, accept=True) for _ in range(30)], s.dry_breakers)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], input=sampler.save())
    assert printed.decode().strip() == f"{run(sampler)} {sampler.dry_breakers}"


def test_a_pickle_holds_what_the_bytes_cannot():
    embeddings = np.arange(14, dtype=np.float32).reshape(7, 2) - 6
    outside = {
        "dense_bias": -ROW / 2,
        "diversity": lk.Diversity(embeddings, strength=1, candidates=6),
        "stages": [lk.Stage("lower", lower_the_first, after="temperature")],
    }
    sampler = used(Tagged, **outside)
    sampler.tag = "kept"
    data = sampler.save()
    moved, loaded = pickle.loads(pickle.dumps(sampler)), lk.Sampler.load(data, **outside)
    assert (type(moved), moved.tag) == (Tagged, "kept")
    assert run(moved) == run(loaded) == run(sampler)
    for missing in outside:
        with pytest.raises(lk.ArgumentError, match="that the saved sampler had"):
            lk.Sampler.load(data, **{name: x for name, x in outside.items() if name != missing})


def test_a_stage_that_cannot_be_pickled_is_not_dropped():
    sampler = lk.Sampler(7, stages=[lk.Stage("mine", lambda survivors: None)])
    with pytest.raises((pickle.PicklingError, AttributeError)):
        pickle.dumps(sampler)
    assert copy.deepcopy(sampler).stages == sampler.stages


def test_bad_bytes_are_refused_with_their_cause():
    data = used().save()
    later = data[:12] + b"\x09" + data[13:]
    causes = {data[:-1]: "truncated", data[:-1] + b"x": "damaged", b"{}": "format", later: "later"}
    for bad, cause in causes.items():
        with pytest.raises(lk.ArgumentError, match=cause):
            lk.Sampler.load(bad)
    with pytest.raises(TypeError, match="bytes, not str"):
        lk.Sampler.load("saved.bin")
    with pytest.raises(TypeError, match="comes from the bytes"):
        lk.Sampler.load(data, top_k=3)


def test_the_later_lists_survive_json():
    sampler = used()
    assert lk.Sampler(7, **json.loads(json.dumps(sampler.settings))).settings == sampler.settings
    assert sampler.sequence_bias == (((2, 3), 0.3),)
    with pytest.raises(TypeError, match="list of pairs"):
        sampler.sequence_bias = [1, 2]
    with pytest.raises(lk.ArgumentError, match="at most 256"):
        sampler.reasoning_end = [1] * 257


def test_forced_tokens_budgets_and_loops_work_in_a_batch():
    samplers = [
        lk.Sampler(7, temperature=0, forced_tokens=[4, 0], length_limit=6, last_tokens=[6]),
        lk.Sampler(7, temperature=0, reasoning_start=[2], reasoning_end=[3], reasoning_budget=1),
        lk.Sampler(7, temperature=0, begin_suppress_tokens=[2], loop_count=5),
    ]
    pool = lk.Pool(7, threads=1)
    for _ in range(6):
        pool.sample(samplers, np.tile(ROW, (3, 1)), accept=True)
    assert [each.history.tolist() for each in samplers] == [
        [4, 0, 2, 2, 2, 6],
        [2, 2, 3, 2, 2, 3],
        [5, 2, 2, 2, 2, 2],
    ]
    assert [each.loop for each in samplers] == [0, 0, 1]
