import array
import tracemalloc

import numpy as np
import pytest
from reference import A, noise, unaligned

import logitkit as lk

FORMS = {
    "list": A.tolist(),
    "float64": A.astype(np.float64),
    "big-endian": A.astype(">f4"),
    "strided": np.repeat(A, 2)[::2],
    "reversed": A[::-1].copy()[::-1],
    "column": np.stack([A, -A], axis=1)[:, 0],
    "unaligned": unaligned(A),
    "read-only": np.frombuffer(A.tobytes(), np.float32),
    "batch of one": A[None, None],
    "array.array": array.array("f", A),
    "memoryview": memoryview(A),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms_of_a_row_give_the_same_logits(form):
    assert np.array_equal(lk.Sampler(8).edited(FORMS[form]), A)


@pytest.mark.parametrize(
    ("logits", "error", "words"),
    [
        (np.zeros((2, 8), np.float32), ValueError, r"shape \(2, 8\); index it"),
        (np.float32(1), ValueError, "one row"),
        (np.arange(8), TypeError, "not of int64; convert it"),
        (np.zeros(8, np.uint16), TypeError, "convert it"),
        (A.astype(np.complex64), TypeError, "complex64"),
        (["1"] * 8, TypeError, "array of floats"),
        ([[1.0], [1.0, 2.0]], ValueError, "rectangular"),
        (None, TypeError, "not of NoneType"),
        (np.full(8, 1e300), ValueError, "too large for float32"),
        (np.ma.array(A, mask=A > 1), TypeError, "filled"),
        (np.broadcast_to(np.float64(0), 2**40), ValueError, "at most 4194304"),
    ],
)
def test_what_is_no_row_says_what_to_do(logits, error, words):
    with pytest.raises(error, match=words):
        lk.Sampler(8).sample(logits)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_rows_and_matrices_are_read_in_place(dtype):
    logits = noise(2, 3, 100_000).astype(dtype)
    samplers, pool = [lk.Sampler(100_000, temperature=0) for _ in range(2)], lk.Pool(100_000)
    tracemalloc.start()
    tokens = [samplers[0].sample(logits[0, -1]), lk.argmax(logits[1:, -1])]
    batch = pool.sample(samplers, logits[:, -1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tokens == batch.tolist() == logits[:, -1].argmax(axis=1).tolist()
    assert peak < 50_000


def test_bitmasks_are_words_or_booleans():
    allowed = np.isin(np.arange(40), [2, 31, 35])
    words = np.array([1 << 2 | 1 << 31, 1 << 3], np.uint32)
    for bitmask in (allowed, allowed.tolist(), words, words.view(np.int32)[None]):
        row = lk.apply_bitmask(np.zeros(40), bitmask)
        assert np.flatnonzero(row == 0).tolist() == [2, 31, 35]
    assert lk.argmax(np.arange(40.0), words[:1]) == 31
    with pytest.raises(lk.EmptyError):
        lk.argmax(A, words[:0])
    with pytest.raises(TypeError, match="int32 or uint32 words"):
        lk.argmax(A, [2, 3])


def test_out_may_be_the_input_but_not_overlap_it():
    row = A.copy()
    assert lk.softmax(row, out=row) is row
    assert np.array_equal(row, lk.softmax(A))
    with pytest.raises(lk.ArgumentError, match="overlap"):
        lk.softmax(row[:7], out=row[1:])
    with pytest.raises(lk.ArgumentError, match="overlap"):
        lk.softmax(row.view(np.float16)[:8], out=row)
    with pytest.raises(lk.ArgumentError, match="overlap"):
        lk.softmax(A, row.view(np.int32), out=row)
    with pytest.raises(lk.ArgumentError, match="hold 8 floats, not 7"):
        lk.softmax(A, out=row[:7])
    for out in ("list", "float64", "strided", "read-only", "unaligned"):
        with pytest.raises(TypeError, match="contiguous, writable"):
            lk.softmax(A, out=FORMS[out])


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_an_integer_for_each_token_is_not_taken_for_words(dtype):
    flags = np.array([1, 1, 0, 0, 0, 0, 0, 0], dtype)
    logits = np.arange(8, dtype=np.float32)
    with pytest.raises(TypeError, match="pass booleans"):
        lk.argmax(logits, flags)
    with pytest.raises(TypeError, match="pass booleans"):
        lk.Pool(8, threads=1).sample([lk.Sampler(8)], [logits], [flags])
    assert lk.argmax(logits, flags.astype(bool)) == 1
    assert lk.argmax(logits, np.full(8, 0b111, dtype)) == 2  # spare words are still fine


def advance_beams(sampler, row, mask):
    return lk.BeamSearch(sampler, width=1, max_tokens=2).advance([row], [mask])[1][0]


MASKED_CALLS = {
    "sample": lambda s, row, mask: s.sample(row, mask),
    "logprobs": lambda s, row, mask: s.sample_logprobs(row, mask).token,
    "survivors": lambda s, row, mask: s.survivors(row, mask)[0][0],
    "argmax": lambda s, row, mask: lk.argmax(row, mask),
    "guidance": lambda s, row, mask: lk.guidance(row, row, mask, scale=1).argmax(),
    "pool": lambda s, row, mask: lk.Pool(s.vocab, 1).sample([s], row[None], mask[None])[0],
    "beam_step": lambda s, row, mask: lk.beam_step([s], [row], [0], 1, [mask])[0].token,
    "beams": advance_beams,
    "verify_draft": lambda s, row, mask: lk.verify_draft(s, [row], [], [mask]).token,
}


@pytest.mark.parametrize("call", MASKED_CALLS.values(), ids=MASKED_CALLS)
def test_integers_for_the_tokens_of_a_padded_row_are_refused_at_any_length(call):
    row = np.zeros(50_304, np.float32)
    for length in (3, 500, 32_000, 50_256, 50_257, 50_304, 51_200):
        flags = np.isin(np.arange(length), [1, 2]).astype(np.int32)
        with pytest.raises(TypeError, match="pass booleans"):
            call(lk.Sampler(50_257), row, flags)
    for words in (2, 1571, 1572, 1600):  # a grammar that allows token 32 alone
        assert call(lk.Sampler(50_257), row, (np.arange(words) == 1).astype(np.int32)) == 32


def test_integers_for_a_small_vocab_are_refused_whatever_the_padding():
    with pytest.raises(TypeError, match="pass booleans"):
        lk.Sampler(3).sample(np.zeros(96), np.array([0, 1, 1], np.int32))


def test_numpy_cannot_resize_an_array_that_is_read_in_place():
    embeddings = noise(8, 4)
    diversity = lk.Diversity(embeddings[:, :2], strength=1)
    expected = diversity.apply(A, [1])
    with pytest.raises(ValueError, match="cannot resize"):
        embeddings.resize((10**6, 4), refcheck=False)
    assert np.array_equal(diversity.apply(A, [1]), expected)


def test_one_bitmask_for_several_rows_says_how_to_share_it():
    with pytest.raises(lk.ArgumentError, match=r"\[bitmask\] \* 2"):
        lk.beam_step([lk.Sampler(64)] * 2, noise(2, 64), [0, 0], 1, np.full(2, -1, np.int32))


def test_the_keys_of_a_dict_are_ids():
    assert lk.Sampler(8, allowed_ids={3: "a", 5: "b"}.keys()).allowed_ids == (3, 5)
