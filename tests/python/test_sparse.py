import contextlib
import copy
import math
import pickle

import numpy as np
import pytest
from reference import close, log_softmax, noise

import logitkit as lk
from logitkit import Sampler, SparseRow

V = 5000
ROWS = 2 * noise(4, V)
IDS = np.random.default_rng(1).permutation(V)[:300]
CHAT = {"preset": "llama.cpp", "top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}


def listed(row, **keywords):
    return SparseRow(IDS, row[IDS], **keywords)


def scattered(row):
    return np.where(np.isin(np.arange(V), IDS), row, -np.inf).astype(row.dtype)


def best(row, n, total=False):
    ids = np.argsort(-row, kind="stable")[:n][::-1]
    return SparseRow(ids, row[ids], True, lk.logsumexp(row) if total else None)


def plain(result):
    if isinstance(result, np.ndarray):
        return result.tolist()
    return [plain(each) for each in result] if isinstance(result, list | tuple) else result


def through_samplers(rows):
    samplers = [Sampler(V, seed=i, repetition_penalty=1.3, **CHAT) for i in range(4)]
    s, mask = samplers[0], ROWS[3] > -3
    s.prompt(IDS[:50])
    search = lk.BeamSearch(s, width=2, max_tokens=3)
    return plain(
        [
            [s.sample(row, accept=True) for row in rows],
            s.sample(rows[0], mask),
            s.sample_at(rows[0], 0.7),
            s.sample_logprobs(rows[0], top_n=3, mode="processed"),
            s.distribution(rows[0]),
            s.survivors(rows[0], mask),
            s.entropy(rows[0]),
            lk.Pool(V).sample([*samplers[:3], None], [*rows[:2], ROWS[2], None], [mask] * 4),
            lk.verify_draft(s, rows[:3], [lk.argmax(rows[0]), 7], draft_logits=rows[:2]),
            [(x.beam, x.token) for x in lk.beam_step(samplers, rows, [0, -1, 0, 1], 6)],
            search.advance(rows[:1]),
        ]
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64])
def test_a_list_of_candidates_is_the_row_with_all_others_banned(dtype):
    sparse, dense = ([form(row) for row in ROWS.astype(dtype)] for form in (listed, scattered))
    assert through_samplers(sparse) == through_samplers(dense)
    s = Sampler(V, seed=1, bias={int(IDS[0]): 2}, top_p=0.9)
    assert plain(s.edited(sparse[0])) == plain(s.edited(dense[0]))
    assert s.trace(sparse[0]) == s.trace(dense[0])
    assert s.copy().sample_logprobs(sparse[0], top_n=3) == s.sample_logprobs(dense[0], top_n=3)


def test_the_best_tokens_give_what_the_whole_row_does():
    assert through_samplers([best(row, 256, total=True) for row in ROWS]) == through_samplers(ROWS)


def test_a_logsumexp_gives_raw_logprobs():
    sampler = Sampler(V, seed=1, **CHAT)
    with pytest.raises(lk.IncompleteError):
        sampler.sample_logprobs(best(ROWS[0], 256))
    drawn = sampler.sample_logprobs(best(ROWS[0], 256, total=True), top_n=5)
    close(list(drawn.top.values()), log_softmax(ROWS[0])[list(drawn.top)])


@pytest.mark.parametrize("settings", [{}, {"top_k": 40}, {"top_p": 0.999}, {"min_p": 1e-6}])
def test_too_short_a_list_changes_nothing(settings):
    sampler, short = Sampler(V, seed=1, **settings), best(ROWS[0], 20)
    untouched = sampler.copy()
    with pytest.raises(lk.IncompleteError, match="more tokens"):
        sampler.sample(short, accept=True)
    with pytest.raises(lk.IncompleteError):
        lk.verify_draft(sampler, [short], [])
    with pytest.raises(lk.BatchError) as raised:
        lk.Pool(V).sample([Sampler(V), sampler], [ROWS[0], short], accept=True)
    assert {row: type(x) for row, x in raised.value.errors.items()} == {1: lk.IncompleteError}
    assert [sampler.sample(row) for row in ROWS] == [untouched.sample(row) for row in ROWS]


@pytest.mark.parametrize(
    ("ids", "words"),
    [([3, 1, 3], "the id 3 twice"), ([1, 2, 8], "from 0 to 7, not 8"), ([1, -1, 2], "not -1")],
)
def test_a_bad_id_is_named_wherever_the_row_is_used(ids, words):
    row, sampler = SparseRow(ids, [1, 2, 3], vocab=8), Sampler(8)
    for call in (
        lambda: sampler.sample(row),
        lambda: sampler.trace(row),
        lambda: lk.Pool(8).sample([sampler], [row]),
        lambda: lk.beam_step([sampler], [row], [0], 1),
        lambda: lk.verify_draft(sampler, [row], []),
        lambda: lk.argmax(row),
        lambda: lk.softmax(row),
    ):
        with pytest.raises(lk.Error, match=words):
            call()


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (([1, 2], [1.0]), ValueError, "2 ids, but 1 logits"),
        (([1.0], [1]), TypeError, "ids must be integers"),
        (([2**32 + 1], [1.0]), ValueError, "ids must be from"),
        (([1], [1.0], 256), TypeError, "True or False"),
        (([1], [1.0], False, 2.0), ValueError, "needs top=True"),
        (([1], [1.0], True, math.nan), ValueError, "NaN"),
    ],
)
def test_what_is_no_sparse_row_says_why(arguments, error, words):
    with pytest.raises(error, match=words):
        SparseRow(*arguments)


@pytest.mark.parametrize("total", [0, 20, math.inf])
def test_a_logsumexp_of_some_other_row_is_named(total):
    with pytest.raises(lk.ArgumentError, match="best logit is 9 cannot have a logsumexp"):
        Sampler(8, top_k=1).sample(SparseRow([1, 2], [9, 5], True, total))


def test_an_empty_list_bans_all_or_settles_nothing():
    with pytest.raises(lk.EmptyError):
        Sampler(8).sample(SparseRow([], []))
    with pytest.raises(lk.IncompleteError):
        Sampler(8, temperature=0).sample(SparseRow([], [], top=True))


def test_a_row_keeps_copies_of_its_arrays():
    ids, logits = np.array([5, 2], np.int32), np.array([1, 3], np.float32)
    row = SparseRow(ids, logits)
    ids[:], logits[:], row.ids[:] = 99, np.nan, 99
    greedy = Sampler(8, temperature=0)
    assert greedy.sample(row) == greedy.sample(pickle.loads(pickle.dumps(row))) == 2
    assert (row.ids.tolist(), row.logits.tolist()) == ([5, 2], [1, 3])


def through_kernels(row, other):
    mask, diversity = ROWS[3] > -3, lk.Diversity(noise(V, 4), strength=2)
    return plain(
        [
            lk.argmax(row, mask),
            lk.top_k(row, 400),
            lk.top_k(row, 5, mask, sorted=False),
            lk.top_p(row, 0.9, mask, temperature=2),
            lk.min_p(row, 0.01),
            lk.logsumexp(row),
            lk.softmax(row, mask)[IDS],
            lk.log_softmax(row)[IDS],
            lk.penalize(row, np.arange(V) % 2, presence_penalty=1),
            lk.penalize(row, [1, 1], ids=[IDS[0], V - 1], presence_penalty=1),
            lk.contrast(row, ROWS[2]),
            lk.contrast_logits(ROWS[2], other),
            lk.guidance(row, other, scale=2)[IDS],
            lk.dola(row, [other, ROWS[2]]),
            lk.dola(row, ROWS[2:]),
            diversity.apply(row, [1, 2]),
        ]
    )


@pytest.mark.parametrize("vocab", [None, V])
def test_kernels_go_by_real_ids(vocab):
    assert IDS.max() < V - 1
    sparse = [listed(row, vocab=vocab) for row in ROWS[:2]]
    assert through_kernels(*sparse) == through_kernels(*map(scattered, ROWS[:2]))
    assert len(lk.softmax(sparse[0])) == (vocab or IDS.max() + 1)


def test_kernels_on_the_best_tokens_give_the_whole_rows_result_or_say_that_they_cannot():
    kernels = [
        lk.argmax,
        lk.logsumexp,
        lambda row: lk.argmax(row, np.arange(V) % 100 == 99),
        lambda row: lk.top_k(row, 10),
        lambda row: lk.min_p(row, 0.05),
        lambda row: lk.top_p(row, 0.7),
    ]
    for kernel in kernels:
        outcomes = []
        for row in (*ROWS, *ROWS.round()):  # the second four have ties
            for n in (0, 1, 3, 10, 11, 100, 2000):
                try:
                    assert plain(kernel(best(row, n, total=n > 0))) == plain(kernel(row))
                    outcomes.append("settled")
                except lk.IncompleteError:
                    outcomes.append("incomplete")
        assert (outcomes[0], outcomes[-1]) == ("incomplete", "settled")


def test_kernels_that_need_the_whole_row_never_guess():
    row = best(ROWS[0], 256)
    for kernel in (lk.softmax, lk.logsumexp, np.asarray, lambda x: lk.top_p(x, 0.1)):
        with pytest.raises(lk.IncompleteError):
            kernel(row)
    with pytest.raises(lk.IncompleteError):
        lk.contrast(ROWS[1], row)


def test_a_logsumexp_in_the_type_of_16_bit_logits_gives_no_wrong_cut():
    settled = 0
    for seed in range(40):
        row = np.random.default_rng(seed).normal(-100, 4, V).astype(np.float16)
        ids, sampler = np.argsort(-row)[:256], Sampler(V, top_p=0.9 if seed % 2 else 0.3)
        total = np.float16(lk.logsumexp(row))
        for cut in (
            lambda x, s=sampler: s.survivors(x)[0],
            lambda x, s=sampler: lk.top_p(x, s.top_p),
        ):
            with contextlib.suppress(lk.IncompleteError):
                sparse = copy.deepcopy(SparseRow(ids, row[ids], True, total))
                assert plain(cut(sparse)) == plain(cut(row))
                settled += 1
    assert settled > 10
    with pytest.raises(TypeError, match="compute it in float32"):
        SparseRow(ids, row[ids].astype(np.float32), True, total)
