import numpy as np
import pytest
from reference import noise

import logitkit as lk

V = 60_000
LOGITS = noise(8, V)


def samplers():
    return [lk.Sampler(V, seed=3, stream=row, top_p=0.9, top_k=row * 50) for row in range(8)]


@pytest.mark.parametrize("threads", [None, 1, 3])
@pytest.mark.parametrize(
    "logits",
    [
        LOGITS,
        LOGITS[::-1],
        np.asfortranarray(LOGITS),
        np.broadcast_to(LOGITS[0], LOGITS.shape),
        LOGITS.astype(np.float16),
    ],
    ids=["plain", "reversed", "transposed", "broadcast", "float16"],
)
def test_a_batch_draws_what_each_sampler_would(threads, logits):
    expected = [each.sample(row) for each, row in zip(samplers(), logits, strict=True)]
    assert lk.Pool(V, threads).sample(samplers(), logits).tolist() == expected


def test_rows_have_their_own_bitmasks_logprobs_and_idle_slots():
    masks = [None, np.array([0b1010], np.int32), *(row > 3 for row in LOGITS[2:])]
    alone, slots = samplers(), [*samplers()[:7], None]
    expected = [alone[i].sample_logprobs(LOGITS[i], masks[i], top_n=3) for i in range(7)]
    found = lk.Pool(V).sample_logprobs(slots, LOGITS, masks, top_n=3, accept=True)
    assert found == [*expected, None]
    assert [each.length for each in slots[:7]] == [1] * 7


def test_the_bitmasks_of_a_matrix_may_differ_in_length():
    samplers = [lk.Sampler(64, temperature=0) for _ in range(2)]
    logits = np.tile(np.arange(64.0), (2, 1))
    bitmasks = [np.array([-1], np.int32), np.array([-1, 0b110], np.int32)]
    assert lk.Pool(64).sample(samplers, logits, bitmasks).tolist() == [31, 34]


def test_a_bad_row_spoils_no_other():
    logits, slots = LOGITS.copy(), samplers()
    logits[2, 5], logits[4] = np.nan, -np.inf
    expected = lk.Pool(V).sample(samplers(), LOGITS)
    expected[[2, 4]] = -1
    with pytest.raises(lk.BatchError, match=r"2 of 8 rows failed; row 2: .*NaN") as raised:
        lk.Pool(V).sample(slots, logits, accept=True)
    assert [type(raised.value.errors[row]) for row in (2, 4)] == [lk.NanError, lk.EmptyError]
    assert np.array_equal(raised.value.tokens, expected)
    assert [each.length for each in slots] == [1, 1, 0, 1, 0, 1, 1, 1]


def test_a_bad_batch_says_what_is_wrong():
    pool, slots = lk.Pool(V), samplers()
    for arguments, words in [
        ((slots[:7], LOGITS), "7 samplers, but 8 rows"),
        (([slots[0]] * 8, LOGITS), "twice"),
        ((slots, LOGITS[0]), "must be a matrix"),
        ((slots, LOGITS, [None]), "8 rows, but 1 bitmasks"),
        ((slots, LOGITS[:, :10]), "shorter than the vocab"),
        (([lk.Sampler(V + 1)], LOGITS[:1]), "exceeds the pool's"),
    ]:
        with pytest.raises(lk.Error, match=words):
            pool.sample(*arguments)
    with pytest.raises(TypeError, match="a Sampler is needed"):
        pool.sample([1], LOGITS[:1])
    with pytest.raises(TypeError, match="samplers must be a list of samplers, not Sampler"):
        pool.sample(slots[0], LOGITS[:1])
    assert pool.sample([], LOGITS[:0]).tolist() == []


class Sized(lk.Sampler):
    """False while its history is empty, equal to all of its kind, and not hashable."""

    def __len__(self):
        return self.length

    def __eq__(self, other):
        return True


def test_a_subclass_that_is_false_is_no_idle_slot():
    slots, logits = [Sized(V, temperature=0) for _ in range(3)], LOGITS[:3].copy()
    found = lk.Pool(V).sample_logprobs(slots, logits)
    assert [each.token for each in found] == logits.argmax(axis=1).tolist()
    logits[1] = np.nan
    with pytest.raises(lk.BatchError, match="row 1"):
        lk.Pool(V).sample(slots, logits)
    with pytest.raises(lk.ArgumentError, match="has accepted the draft"):
        lk.verify_draft(slots[0], LOGITS[:2], [1], draft_sampler=slots[1])


@pytest.mark.parametrize("step", [0, 1])
def test_rows_that_overlap_are_read_in_place_with_their_bitmasks(step):
    logits = np.lib.stride_tricks.as_strided(LOGITS, (3, V), (4 * step, 4))
    masks = [None, np.full(V // 32, 0x10101010, np.int32), None]
    rows = list(zip(samplers(), logits, masks, strict=False))
    wanted = [sampler.copy().sample(row, mask) for sampler, row, mask in rows]
    assert lk.Pool(V).sample(samplers()[:3], logits, masks).tolist() == wanted
    scores = lk.Pool(V).score(logits, wanted, masks, mode="processed")
    alone = lk.score(logits, wanted, masks, mode="processed")
    assert scores.logprobs.tolist() == alone.logprobs.tolist()
