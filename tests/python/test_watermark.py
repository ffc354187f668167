import pickle

import numpy as np
import pytest

import logitkit as lk

AFTER = np.random.default_rng(0).normal(0, 1.5, (300, 300)).astype(np.float32)  # a bigram model
KEY = 2**64 - 123456789
MARK = lk.Watermark(KEY)


def write(sampler, n=50):
    text = [0]
    for _ in range(n):
        text.append(sampler.sample(AFTER[text[-1]], accept=True))
    return text[1:]


def test_only_its_own_key_and_width_find_a_marked_text():
    text = write(lk.Sampler(300, seed=1, watermark=MARK))
    assert MARK.detect(text).p_value < 1e-20
    assert MARK.detect(np.array(text, np.uint16)) == MARK.detect(text)
    for other in lk.Watermark(KEY + 1), lk.Watermark(KEY, context_width=3):
        assert other.detect(text).p_value > 0.01
    assert MARK.detect(write(lk.Sampler(300, seed=1))).p_value > 0.01
    assert MARK.detect([]) == (1, 0, 0)


def test_replies_differ_by_seed_only_with_whole_history():
    def replies(watermark):
        return [write(lk.Sampler(300, seed=seed, watermark=watermark)) for seed in (1, 2)]

    first, second = replies(MARK)
    assert first == second
    first, second = replies(lk.Watermark(KEY, whole_history=True))
    assert first != second
    assert MARK.detect(first).p_value < 1e-20


def test_it_is_a_setting_that_copies_keep_and_none_removes():
    sampler = lk.Sampler(300, seed=1, watermark=MARK)
    assert sampler.settings == {"watermark": MARK}
    assert MARK.detect(write(sampler.copy())).p_value < 1e-20
    sampler.watermark = None
    assert write(sampler) == write(lk.Sampler(300, seed=1))


def test_a_pickle_holds_the_watermark_and_saved_bytes_ask_for_it():
    sampler = lk.Sampler(300, seed=1, watermark=MARK)
    with pytest.raises(lk.ArgumentError, match="watermark"):
        lk.Sampler.load(sampler.save())
    copies = pickle.loads(pickle.dumps(sampler)), lk.Sampler.load(sampler.save(), watermark=MARK)
    assert [write(copy) for copy in copies] == [write(sampler)] * 2


def test_each_row_of_a_batch_has_its_own_watermark():
    samplers = [lk.Sampler(300, seed=1, watermark=mark) for mark in (MARK, None, lk.Watermark(2))]
    alone = [write(sampler.copy()) for sampler in samplers]
    pool, steps = lk.Pool(300), [[0, 0, 0]]
    for _ in range(50):
        steps.append(pool.sample(samplers, AFTER[steps[-1]], accept=True).tolist())
    assert np.transpose(steps[1:]).tolist() == alone


def test_the_trace_names_it():
    sampler = lk.Sampler(300, top_k=5, watermark=MARK)
    trace, token = sampler.trace(AFTER[0], top_n=5), sampler.sample(AFTER[0])
    assert [phase.name for phase in trace.phases] == ["raw", "top_k", "watermark"]
    for each in trace.tokens:
        assert each.reason == ("" if each.id == token else "watermark picked another token")


def test_neither_a_repr_nor_an_error_shows_the_key():
    assert str(KEY) not in repr(lk.Sampler(300, watermark=MARK))
    for key, kind in (-KEY, lk.ArgumentError), (str(KEY), TypeError), (KEY << 1, lk.ArgumentError):
        with pytest.raises(kind, match=r"^key must be a whole number from 0 to 2\*\*64 - 1$"):
            lk.Watermark(key)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: lk.Watermark(1, context_width=0), lk.ArgumentError, "from 1 to 64"),
        (lambda: lk.Watermark(1, context_width=65), lk.ArgumentError, "from 1 to 64"),
        (lambda: lk.Watermark(1, whole_history="no"), TypeError, "True or False"),
        (lambda: lk.Sampler(3, watermark=5), TypeError, "must be a Watermark"),
        (lambda: MARK.detect([1, -100]), lk.ArgumentError, "none of them negative"),
        (lambda: MARK.detect("some text"), TypeError, "the tokens"),
    ],
)
def test_bad_input_is_named(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


@pytest.mark.parametrize("whole_history", [False, True])
@pytest.mark.parametrize("opening", [[], list(range(1, 20))], ids=["free", "after a fixed opening"])
def test_streams_differ_and_each_is_detected(opening, whole_history):
    mark = lk.Watermark(KEY, whole_history=whole_history)
    template = lk.Sampler(300, seed=1, watermark=mark, forced_tokens=opening)
    texts = [tuple(write(template.copy(stream=stream), 70)) for stream in range(4)]
    assert len(set(texts)) == 4
    assert max(mark.detect(text).p_value for text in texts) < 1e-15
    moved = pickle.loads(pickle.dumps(template.copy(stream=2)))
    assert tuple(write(moved, 70)) == texts[2]
