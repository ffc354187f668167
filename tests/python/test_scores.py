import math
import pickle

import numpy as np
import pytest

import logitkit as lk

RNG = np.random.default_rng(7)
LOGITS = (3 * RNG.standard_normal((2, 6, 3000))).astype(np.float32)
IDS = RNG.integers(3000, size=(2, 6))


def expected(logits, ids):
    wide = np.asarray(logits, np.float64)
    logprobs = wide - np.logaddexp.reduce(wide, -1, keepdims=True)
    ranks = np.argsort(np.argsort(-wide, -1, kind="stable"), -1) + 1
    return np.take_along_axis(logprobs, ids, -1), np.take_along_axis(ranks, ids, -1)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64])
def test_one_id_for_each_row_gives_logprobs_and_ranks_in_the_shape_of_the_ids(dtype):
    logits = LOGITS.astype(dtype)[:, :-1]
    logprobs, ranks = lk.score(logits, IDS[:, 1:])
    want = expected(logits, IDS[:, 1:, None])
    np.testing.assert_allclose(logprobs, want[0][..., 0], atol=1e-5)
    np.testing.assert_array_equal(ranks, want[1][..., 0])


def test_a_row_takes_any_number_of_ids_and_a_matrix_as_many_for_each_row():
    assert lk.score([0, 0], 1) == (pytest.approx(math.log(0.5)), 2)
    every = np.arange(3000)
    assert (lk.score(LOGITS[0, 0], every).ranks == expected(LOGITS[0, 0], every)[1]).all()
    choices = IDS.T
    assert (lk.score(LOGITS[0], choices).ranks == expected(LOGITS[0], choices)[1]).all()
    assert lk.score(LOGITS[0, :0], []).logprobs.shape == (0,)


def test_a_batch_of_one_may_have_lost_its_axis_on_either_side():
    want = lk.score(LOGITS[0], IDS[0]).ranks
    assert (lk.score(LOGITS[:1], IDS[0]).ranks == want).all()
    assert (lk.score(LOGITS[0], IDS[:1]).ranks == want[None]).all()
    assert lk.score(LOGITS[0, :1], [[1, 2, 3]]).ranks.shape == (1, 3)


def test_the_best_tokens_come_too_and_survive_pickling():
    scores = pickle.loads(pickle.dumps(lk.score(LOGITS[0], IDS[0], top_n=3)))
    assert (scores.top_ids == np.argsort(-LOGITS[0])[:, :3]).all()
    assert (scores.top_logprobs == lk.score(LOGITS[0], scores.top_ids).logprobs).all()


def test_processed_scores_of_a_text_are_those_of_generating_it():
    sampler = lk.Sampler(3000, seed=1, top_k=5, temperature=0.7, presence_penalty=1.5)
    rows, masks = LOGITS[0, [0] * 6], [np.arange(3000) % 3 > 0] * 6
    writer = sampler.copy()
    drawn = [writer.sample_logprobs(row, masks[0], mode="processed", accept=True) for row in rows]
    scores = lk.score(rows, [x.token for x in drawn], masks, sampler=sampler, mode="processed")
    assert scores.logprobs.tolist() == [x.logprob for x in drawn]
    assert scores.ranks.tolist() == [x.rank for x in drawn]
    assert sampler.length == 0
    assert lk.score(rows[0], 0, masks[0], mode="processed") == (-math.inf, 0)


def test_a_sparse_row_scores_its_listed_tokens_and_no_others():
    row, sampler = LOGITS[0, 0], lk.Sampler(3000)
    ids, values = lk.top_k(row, 20)
    best = lk.SparseRow(ids, values, top=True, logsumexp=lk.logsumexp(row))
    scores = lk.score([best, row], [ids[3]] * 2, sampler=sampler)
    assert scores.ranks.tolist() == [4, 4]
    assert scores.logprobs[0] == pytest.approx(scores.logprobs[1], abs=1e-5)
    with pytest.raises(lk.IncompleteError):
        lk.score(best, row.argmin(), sampler=sampler)


def test_bad_input_is_named():
    with pytest.raises(lk.ArgumentError, match=r"shape \(6,\).*not \(5,\)"):
        lk.score(LOGITS[0], IDS[0, 1:])
    with pytest.raises(lk.ArgumentError, match="from 0 to 2999, not -100"):
        lk.score(LOGITS[0, 0], -100)
    with pytest.raises(TypeError, match="integers"):
        lk.score(LOGITS[0, 0], [1.0])
    with pytest.raises(lk.NanError, match="row 1"):
        lk.score([[0, 1], [0, math.nan]], [0, 0])
    with pytest.raises(lk.ArgumentError, match="one text"):
        lk.score(LOGITS, IDS, sampler=lk.Sampler(3000), mode="processed")
    with pytest.raises(lk.ArgumentError, match="shorter than the vocab"):
        lk.score(LOGITS[0, 0], 1, sampler=lk.Sampler(3001))


def test_a_pool_scores_as_single_rows_do():
    pool = lk.Pool(3000, 2)
    many = np.tile(LOGITS[0], (40, 1)), np.tile(IDS[0], 40)
    got, want = pool.score(*many, top_n=2), lk.score(*many, top_n=2)
    assert (got.logprobs == want.logprobs).all()
    assert (got.ranks == want.ranks).all()
    assert (got.top_ids == want.top_ids).all()

    samplers = [lk.Sampler(3000, top_k=1), None, lk.Sampler(3000)]
    best = LOGITS[0, :3].argmax(1)
    got = pool.score(list(LOGITS[0, :3]), best, samplers=samplers, mode="processed")
    assert got.ranks.tolist() == [1, 0, 1]
    np.testing.assert_array_equal(got.logprobs, [0, np.nan, lk.score(LOGITS[0, 2], best[2])[0]])
    with pytest.raises(lk.NanError, match="row 1"):
        pool.score([[0, 1], [0, math.nan]], [0, 0])
    with pytest.raises(lk.ArgumentError, match="exceeds the pool's"):
        lk.Pool(10, 1).score(LOGITS[0], IDS[0])


def test_a_verified_draft_has_logprobs_and_can_end_at_a_stop_token():
    rows = LOGITS[0, :4]
    best = rows.argmax(1).tolist()
    greedy = lk.Sampler(3000, temperature=0, stop_tokens=[best[1]])
    output = lk.verify_draft_logprobs(greedy.copy(), rows, best[:3], top_n=2)
    assert [x.token for x in output] == best
    assert [x.logprob for x in output] == lk.score(rows, best).logprobs.tolist()
    assert [len(x.top) for x in output] == [2] * 4
    assert lk.verify_draft(greedy, rows, best[:3], ends_at_stop=True) == (1, best[1])
    assert greedy.length == 2


@pytest.mark.parametrize("settings", [{"adaptive_target": 0.3}, {"mirostat": 1}, {"mirostat": 2}])
def test_a_text_scores_as_it_was_drawn_under_samplers_that_learn(settings):
    rows, fresh = LOGITS.reshape(12, -1), lk.Sampler(3000, seed=1, **settings)
    drawer, before = fresh.copy(), fresh.save()
    drawn = [drawer.sample_logprobs(row, mode="processed", accept=True) for row in rows]
    scores = lk.score(rows, drawer.history, sampler=fresh, mode="processed")
    assert scores.logprobs.tolist() == [each.logprob for each in drawn]
    assert fresh.save() == before
