import numpy as np
import pytest
from reference import A, close, log_softmax, noise, softmax

import logitkit as lk

ROW = noise(1001)


def test_exp_and_log():
    close(lk.exp(ROW), np.exp(ROW.astype(np.float64)), 2e-7)
    close(lk.log(abs(ROW)), np.log(abs(ROW).astype(np.float64)), 2e-7)
    assert lk.exp([]).shape == (0,)


def test_softmax_and_its_kin():
    close(lk.softmax(ROW, temperature=0.7), softmax(ROW / 0.7))
    close(lk.log_softmax(ROW, temperature=0.7), log_softmax(ROW / 0.7))
    close(lk.logsumexp(ROW, temperature=2), np.logaddexp.reduce(ROW.astype(np.float64) / 2))
    with pytest.raises(lk.ArgumentError, match="temperature must be above 0"):
        lk.softmax(ROW, temperature=0)
    with pytest.raises(lk.EmptyError):
        lk.softmax([])


def test_penalties_sparse_and_dense():
    penalties = {"repetition_penalty": 2, "frequency_penalty": 0.5, "presence_penalty": 0.25}
    assert lk.penalize([4, -4, 4], [1, 2, 0], **penalties).tolist() == [1.25, -9.25, 4]
    assert lk.penalize([4, -4, 4], [2, 1], ids=[1, 0], **penalties).tolist() == [1.25, -9.25, 4]
    with pytest.raises(lk.ArgumentError, match="8 tokens, but 2 counts"):
        lk.penalize(A, [1, 2])
    with pytest.raises(lk.ArgumentError, match="counts must be from 0"):
        lk.penalize(A, [-1], ids=[1])
    with pytest.raises(lk.ArgumentError, match="repetition_penalty must be above 0"):
        lk.penalize(A, [1], ids=[1], repetition_penalty=0)


def test_cuts():
    ranked, probs = np.argsort(-ROW), softmax(ROW / 2)
    ids, logits = lk.top_k(ROW, 20)
    assert (ids.tolist(), logits.tolist()) == (ranked[:20].tolist(), ROW[ids].tolist())
    assert lk.top_k(ROW, 20, sorted=False)[0].tolist() == sorted(ids)
    assert [len(lk.top_k(A, k, A > 0)[0]) for k in (0, 10**30)] == [0, 4]
    nucleus = np.searchsorted(probs[ranked].cumsum(), 0.9) + 1
    assert lk.top_p(ROW, 0.9, temperature=2).tolist() == sorted(ranked[:nucleus])
    expected = np.flatnonzero(probs >= 0.2 * probs.max())
    assert np.array_equal(lk.min_p(ROW, 0.2, temperature=2), expected)
    with pytest.raises(lk.ArgumentError, match=r"p must be from 0 to 1, not 1\.5"):
        lk.top_p(ROW, 1.5)
