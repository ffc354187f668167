import copy
import gc
import math
import threading
import weakref

import numpy as np
import pytest
from reference import A, close, noise, softmax

import logitkit as lk
from logitkit import Sampler, Stage


def top_a(survivors):
    probs = survivors.probs
    survivors.logits[probs < 0.5 * probs.max() ** 2] = -np.inf


def drop_best(survivors):
    return np.where(survivors.logits == survivors.logits.max(), -np.inf, survivors.logits)


def kept(sampler, logits=A):
    return np.flatnonzero(sampler.distribution(logits)).tolist()


def test_a_stage_drops_tokens_and_shows_in_the_trace_and_the_settings():
    stage = Stage("top_a", top_a, after="top_k")
    sampler = Sampler(8, temperature=0.8, top_k=5, top_p=0.999, stages=[stage])
    probs = softmax(A[:5] / 0.8)
    assert kept(sampler) == np.flatnonzero(probs >= 0.5 * probs[0] ** 2).tolist() == [0, 1]
    trace = sampler.trace(A)
    assert [x.name for x in trace.phases] == ["raw", "temperature", "top_k", "top_a", "top_p"]
    assert trace.tokens[3].reason == "top_a cut it"
    assert sampler.settings["stages"] == (stage,)
    sampler.reset()
    assert (sampler.stages, len(kept(sampler))) == (None, 8)


@pytest.mark.parametrize(
    ("keywords", "ids", "temperature"),
    [
        ({}, [0, 1, 2, 3, 4, 5, 7], 1),
        ({"top_k": 2}, [0, 7], 1),
        ({"after": "temperature"}, [0, 1, 2, 3, 4, 5, 7], 0.5),
        ({"after": "xtc"}, [0, 1, 7], 0.5),
    ],
)
def test_a_stage_sees_the_survivors_of_its_place_and_may_keep_them(keywords, ids, temperature):
    seen = []
    stage = Stage("look", seen.append, **keywords)
    sampler = Sampler(8, temperature=0.5, top_k=3, bias={6: False, 7: 8}, stages=stage)
    sampler.sample(A)
    lk.Sampler(10**6).sample(np.zeros(10**6, np.float32))  # frees the workspace that it was in
    [survivors] = seen
    edited = (A + 8 * (np.arange(8) == 7))[ids]
    assert (survivors.ids.tolist(), survivors.temperature) == (ids, temperature)
    close(survivors.logits, edited)
    close(survivors.probs, softmax(edited / temperature))
    with pytest.raises(lk.Error, match="only while the stage runs"):
        survivors.history()


def assign(survivors):
    survivors.logits = (-survivors.logits).tolist()


def negate(survivors):
    survivors.logits *= -1


@pytest.mark.parametrize("function", [assign, negate, lambda survivors: -survivors.logits])
def test_a_stage_changes_logits_in_place_or_gives_new_ones(function):
    sampler = Sampler(8, top_k=3, stages=Stage("flip", function, after="top_k"))
    close(sampler.distribution(A), [*softmax(-A[:3]), 0, 0, 0, 0, 0])


def test_greedy_runs_the_stages_before_its_temperature():
    assert Sampler(8, temperature=0, stages=Stage("second", drop_best)).sample(A) == 1


def test_after_a_temperature_of_0_a_stage_sees_the_best_token_alone():
    seen = []
    Sampler(8, temperature=0, stages=Stage("look", seen.append, after="temperature")).sample(A)
    assert (seen[0].ids.tolist(), seen[0].probs.tolist()) == ([0], [1])


def test_stages_run_as_listed_and_after_the_diversity_however_they_were_set():
    order = []
    first, second = (Stage(name, lambda s, name=name: order.append(name)) for name in "ab")
    sampler = Sampler(8, stages=[first, second])
    sampler.stages = [second, first]
    sampler.diversity = lk.Diversity(noise(8, 4), strength=1)
    sampler.sample(A)
    assert order == ["b", "a"]
    assert [phase.name for phase in sampler.trace(A).phases] == ["raw", "diversity", "b", "a"]


def test_copies_and_beams_keep_a_stage_that_its_sampler_has_lost():
    sampler = Sampler(8, temperature=0, stages=Stage("second" * 9, lambda s: drop_best(s)))
    reused, search = Sampler(8), lk.BeamSearch(sampler, width=1, max_tokens=2)
    reused.copy_from(sampler)
    copies = [sampler.copy(), copy.deepcopy(sampler), Sampler(8, **sampler.settings), reused]
    sampler.stages = None
    gc.collect()
    assert [each.sample(A) for each in (sampler, *copies)] == [0, 1, 1, 1, 1]
    assert copies[0].trace(A).tokens[0].dropped_by == "second" * 9
    del copies, reused
    gc.collect()
    assert search.advance([A])[1].tolist() == [1]


def test_a_sampler_that_its_own_stage_refers_to_is_freed():
    def make():
        sampler = Sampler(8, stages=Stage("cycle", lambda _: sampler.length and None))
        return weakref.ref(sampler)

    reference = make()
    gc.collect()
    assert reference() is None


def test_a_stage_reads_the_history_of_its_own_beam():
    histories = []
    sampler = Sampler(8, stages=Stage("look", lambda s: histories.append(s.history(2).tolist())))
    sampler.prompt([4, 5])
    search = lk.BeamSearch(sampler, width=2, max_tokens=3)
    search.advance([A])
    search.advance([A, A])
    assert sorted(set(map(tuple, histories))) == [(4, 5), (5, 0), (5, 1)]


CALLS = {
    "sample": lambda s: s.sample(A, accept=True),
    "logprobs": lambda s: s.sample_logprobs(A, accept=True),
    "trace": lambda s: s.trace(A),
    "sparse": lambda s: s.sample(lk.SparseRow([3, 1], [1, 2])),
    "beam_step": lambda s: lk.beam_step([s], [A], [0], 2),
    "beams": lambda s: lk.BeamSearch(s, width=2, max_tokens=2).advance([A]),
    "verify_draft": lambda s: lk.verify_draft(s, [A, A], [0]),
}


@pytest.mark.parametrize("error", [LookupError("mine"), KeyboardInterrupt(), StopIteration()])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_stages_exception_comes_through_and_changes_nothing(call, error, capfd):
    def fail(survivors):
        raise error

    sampler = Sampler(8, seed=1, stages=Stage("fail", fail))
    with pytest.raises(type(error)) as raised:
        call(sampler)
    assert raised.value is error
    assert raised.traceback[-1].name == "fail"
    sampler.stages, fresh = None, Sampler(8, seed=1)
    assert [sampler.sample(A) for _ in range(20)] == [fresh.sample(A) for _ in range(20)]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("result", "error", "words"),
    [
        ([1.0], lk.ArgumentError, "'bad' gave 1 logits for 8 survivors"),
        (A > 0, TypeError, "stage 'bad' must be an array of floats"),
        (A * math.nan, lk.NanError, "NaN"),
        (A - math.inf, lk.EmptyError, "banned"),
    ],
)
def test_a_bad_result_fails_the_step(result, error, words):
    with pytest.raises(error, match=words):
        Sampler(8, stages=Stage("bad", lambda _: result)).sample(A)


def test_in_a_batch_each_row_gets_its_own_exception_and_stages_run_on_the_callers_thread():
    vocab, threads = 100_000, set()

    def fail_if_odd(survivors):
        threads.add(threading.get_ident())
        if (row := int(survivors.history()[0])) % 2:
            raise ValueError(row, samplers[0].length)

    samplers = [Sampler(vocab, top_k=1, stages=Stage("odd", fail_if_odd)) for _ in range(8)]
    for row, sampler in enumerate(samplers):
        sampler.prompt([row])
    logits = noise(8, vocab)
    with pytest.raises(lk.BatchError) as raised:
        lk.Pool(vocab, threads=2).sample(samplers, logits)
    errors = [(row, error.args) for row, error in raised.value.errors.items()]
    assert errors == [(row, (row, 1)) for row in (1, 3, 5, 7)]
    assert raised.value.tokens[::2].tolist() == logits[::2].argmax(axis=1).tolist()
    assert threads == {threading.get_ident()}


def test_ctrl_c_in_a_batch_is_no_batch_error():
    def interrupt(survivors):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lk.Pool(8).sample([Sampler(8, stages=Stage("stop", interrupt))], [A])


def test_a_stage_may_call_the_library_to_any_depth():
    rows = noise(3, 9000)

    def nested(depth):
        def disturb(survivors):
            lk.top_p(rows[1], 0.9)
            lk.verify_draft(Sampler(9000, top_p=0.9), rows[1:], [3], draft_logits=rows[:1])
            if depth:
                nested(depth - 1).sample(rows[2])

        return Sampler(9000, seed=1, top_p=0.9, stages=Stage("disturb", disturb, after="top_k"))

    def results(s):
        verdict = lk.verify_draft(s, rows[:2], [lk.argmax(rows[0])], draft_logits=rows[2:])
        return s.sample_logprobs(rows[0], top_n=5), s.distribution(rows[0]).tolist(), verdict

    assert results(nested(2)) == results(Sampler(9000, seed=1, top_p=0.9))


CHANGES = {
    **{name: call for name, call in CALLS.items() if name != "beams"},
    "attribute": lambda s: setattr(s, "stages", None),
    "preset": lambda s: s.preset("story"),
    "accept": lambda s: s.accept(1),
    "forget": lambda s: s.forget(0),
    "reset": lambda s: s.reset(),
    "reseed": lambda s: s.reseed(1),
    "mu": lambda s: setattr(s, "mu", 1),
    "copy_from": lambda s: s.copy_from(Sampler(8)),
    "pool": lambda s: lk.Pool(8, 1).sample([s], [A]),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_stage_cannot_change_or_run_its_own_sampler(change):
    sampler = Sampler(8, stages=Stage("meddle", lambda _: change(sampler)))
    before = sampler.settings
    with pytest.raises(lk.Error, match="the Sampler that is running it"):
        sampler.sample(A)
    assert (sampler.settings, sampler.length) == (before, 0)


def test_a_stage_cannot_use_its_own_pool_or_search():
    pool, sampler = lk.Pool(8), Sampler(8)
    sampler.stages = Stage("meddle", lambda _: pool.sample([Sampler(8)], [A]))
    with pytest.raises(lk.BatchError, match="the Pool that is running it"):
        pool.sample([sampler], [A])
    sampler.stages = Stage("meddle", lambda _: search.advance([A]))
    search = lk.BeamSearch(sampler, width=1, max_tokens=2)
    with pytest.raises(lk.Error, match="the BeamSearch that is running it"):
        search.advance([A])


def test_a_stage_may_read_and_copy_its_own_sampler():
    def look(survivors):
        clone = sampler.copy()
        clone.stages = None
        assert clone.trace(A).phases[-1].survivors == 1
        seen.append((sampler.top_k, sampler.length, len(sampler.settings), clone.sample(A)))

    seen, sampler = [], Sampler(8, top_k=1, stages=Stage("look", look))
    assert sampler.sample(A, accept=True) == 0
    assert seen == [(1, 0, 2, 0)]


@pytest.mark.parametrize(
    ("stages", "error", "words"),
    [
        (lambda: [top_a], TypeError, r"Stage\(name, function\)"),
        (lambda: Stage(top_a, "top_a"), TypeError, "a name and then a function"),
        (lambda: Stage("top_p", top_a), ValueError, "name of its own"),
        (lambda: Stage("bias", top_a), ValueError, "name of its own"),
        (lambda: Stage("a\0b", top_a), ValueError, "printable"),
        (lambda: Stage("a", top_a, after="topk"), ValueError, "did you mean 'top_k'"),
        (lambda: [Stage("a", top_a)] * 2, ValueError, "one name"),
        (lambda: [Stage(name, top_a) for name in "abcdefgh"], ValueError, "from 0 to 7, not 8"),
    ],
)
def test_a_bad_stage_says_what_is_wrong(stages, error, words):
    with pytest.raises(error, match=words):
        Sampler(8, stages=stages())


# ---- The dense bias


def test_a_dense_bias_is_read_in_place_by_a_sampler_and_its_copies():
    bias = np.zeros(10, np.float32)
    sampler = Sampler(8, dense_bias=bias, bias={1: 1})
    clone = Sampler(8, **sampler.copy().settings)
    bias[1:3] = 0.5, -np.inf
    del bias
    sampler.dense_bias = None
    gc.collect()
    assert clone.edited(np.zeros(8)).tolist() == [0, 1.5, -np.inf, 0, 0, 0, 0, 0]
    assert sampler.edited(np.zeros(8)).tolist() == [0, 1, 0, 0, 0, 0, 0, 0]
    assert "dense_bias=array(" in repr(clone)


def test_a_dense_bias_that_cannot_be_read_in_place_is_refused():
    assert Sampler(2, dense_bias=[0, 1]).edited([1, 1]).tolist() == [1, 2]
    for bias in (np.zeros(8), np.zeros(8, np.float16), np.zeros(16, np.float32)[::2], {1: 2}):
        with pytest.raises((TypeError, lk.ArgumentError), match="dense_bias"):
            Sampler(8, dense_bias=bias)
    with pytest.raises(lk.ArgumentError, match="8 tokens, but dense_bias has 7"):
        Sampler(8, dense_bias=A[:7])
