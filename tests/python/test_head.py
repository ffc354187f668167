"""A Head gives the tokens of the full LM head."""

import gc
import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import close
from small_model import (
    BIAS,
    CHAT,
    SAMPLES,
    UNSEEN,
    WEIGHTS,
    D,
    V,
    assert_same_tokens,
)

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore:these weights are not rows")


@pytest.fixture(scope="module")
def head():
    return lk.Head(WEIGHTS, SAMPLES, BIAS)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64])
def test_the_logits_are_the_product_plus_the_bias(dtype):
    weights = np.repeat(WEIGHTS.astype(dtype), 2, axis=0)[::2]
    head = lk.Head(weights, SAMPLES[None], BIAS)
    assert (head.vocab, head.width, head.risk) == (V, D, 1e-9)
    close(head.logits(UNSEEN[:1]), weights.astype(np.float64) @ UNSEEN[0] + BIAS)


@pytest.mark.parametrize("risk", [1e-9, 0])
@pytest.mark.parametrize(
    "settings",
    [
        CHAT,
        {"temperature": 0, "no_repeat_ngram_size": 1},
        {"top_k": 10, "repetition_penalty": 1.5, "bias": {7: 9, 8: False}},
        {"min_p": 0.2, "frequency_penalty": -0.5},
        {"top_p": 0.9},
    ],
)
def test_a_row_gives_the_token_of_the_whole_row(risk, settings):
    head = lk.Head(WEIGHTS, SAMPLES, BIAS, risk)
    for bitmask in (None, BIAS > 1, BIAS > -1):
        assert_same_tokens(head, UNSEEN, bitmask, **settings)


def test_a_row_reports_what_its_latest_step_cost(head):
    row = head.row(UNSEEN[0])
    assert (row.scored, row.fell_back) == (0, False)
    lk.Sampler(V).sample(row)
    assert (row.scored, row.fell_back, row.breached) == (V, True, False)
    lk.Sampler(V, **CHAT).sample(row)
    assert 40 <= row.scored < V / 4
    assert not row.fell_back


def test_a_row_goes_wherever_a_row_does(head):
    def results(rows):
        samplers = [lk.Sampler(V, seed=i, **CHAT) for i in range(3)]
        s, search = samplers[0], lk.BeamSearch(samplers[1], width=2, max_tokens=3)
        return [
            s.sample_logprobs(rows[0], top_n=3),
            s.sample_at(rows[0], 0.5),
            s.entropy(rows[0]),
            s.trace(rows[0]),
            [
                x.tolist()
                for x in (s.edited(rows[0]), s.distribution(rows[0]), *s.survivors(rows[0]))
            ],
            lk.Pool(V)
            .sample(samplers, [rows[0], rows[1], rows[0]], [None, None, BIAS > 0])
            .tolist(),
            lk.beam_step(samplers, rows, [0, -1, -2], 5),
            search.advance(rows[:1])[1].tolist(),
            lk.verify_draft(s, rows, [lk.argmax(rows[0]), 5], draft_logits=rows[:2]),
            lk.guidance(rows[0], rows[1], scale=2).tolist(),
            lk.dola(rows[0], rows[1:]).layer,
        ]

    assert results([head.row(x) for x in UNSEEN[:3]]) == results(
        [head.logits(x) for x in UNSEEN[:3]]
    )


def test_rows_may_be_kept_and_shared_by_threads():
    weights, hidden, rows = WEIGHTS.copy(), np.empty(D, np.float32), []
    head = lk.Head(weights, SAMPLES)
    expected = [lk.Sampler(V, seed=1, **CHAT).sample(head.logits(x)) for x in UNSEEN]
    for hidden[:] in UNSEEN:
        rows.append(head.row(hidden))
    repeated = [row for row in rows for _ in range(4)]
    del head, weights
    gc.collect()
    with ThreadPoolExecutor(4) as threads:
        drawn = threads.map(lambda row: lk.Sampler(V, seed=1, **CHAT).sample(row), repeated)
        assert list(drawn) == [token for token in expected for _ in range(4)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_change_neither_the_index_nor_a_token(head, tmp_path):
    shared = lk.Head(WEIGHTS, SAMPLES, BIAS, threads=3)
    head.save(tmp_path / "one")
    shared.save(tmp_path / "three")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "three").read_bytes()
    assert np.array_equal(shared.logits(UNSEEN[0]), head.logits(UNSEEN[0]))
    assert_same_tokens(shared, UNSEEN)
    if (pid := os.fork()) == 0:
        signal.alarm(60)
        os._exit(not np.array_equal(shared.logits(UNSEEN[0]), head.logits(UNSEEN[0])))
    assert os.waitpid(pid, 0)[1] == 0


def test_hostile_states_give_the_token_or_the_error_of_the_whole_row(head):
    one = np.eye(D, dtype=np.float32)[-1]
    states = [0 * one, 1e-42 * one, 1e30 * UNSEEN[0], np.full(D, 3e38), *(50 * WEIGHTS[:20])]
    states += [np.where(one, bad, UNSEEN[0]) for bad in (np.nan, np.inf, -np.inf)]
    assert_same_tokens(head, states)
    assert_same_tokens(head, states, temperature=0, skip_nan=True)
    with pytest.raises(lk.NanError):
        lk.Sampler(V, **CHAT).sample(head.row(np.full(D, np.nan)))


def test_the_proof_holds_for_a_state_along_one_token_alone():
    head = lk.Head(WEIGHTS, SAMPLES, risk=0)
    others = np.linalg.svd(SAMPLES, full_matrices=False)[2][32:]  # what the index knows least
    assert_same_tokens(head, WEIGHTS[:100] @ others.T @ others, temperature=0)


@pytest.mark.parametrize(
    ("weights", "states"),
    [
        (np.tile(WEIGHTS[:7], (500, 1)), SAMPLES),
        (WEIGHTS * (np.arange(V) % 3 == 0)[:, None], SAMPLES),
        (np.zeros_like(WEIGHTS), SAMPLES),
        (WEIGHTS * 1e10, SAMPLES),
        (WEIGHTS, None),
        (WEIGHTS, SAMPLES[:1]),
        (WEIGHTS, np.zeros((50, D))),
        (WEIGHTS, np.tile(SAMPLES[0], (50, 1))),
        (WEIGHTS, SAMPLES * 1e10),
        (WEIGHTS[:1], SAMPLES),
        (WEIGHTS[:65], SAMPLES),
        (WEIGHTS[:, :1], SAMPLES[:, :1]),
        (WEIGHTS[:, :33], SAMPLES[:, :33]),
    ],
)
def test_odd_weights_and_useless_states_still_give_the_token(weights, states):
    assert_same_tokens(lk.Head(weights, states), UNSEEN[:10, : weights.shape[1]])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((WEIGHTS.T, SAMPLES), r"shape \(300, 75\), but weights a width of 6001"),
        ((WEIGHTS[0], SAMPLES), "must be a matrix"),
        ((WEIGHTS[:0], SAMPLES), "rows of weights must be from 1"),
        ((WEIGHTS * np.nan, SAMPLES), "each weight must be finite"),
        ((WEIGHTS, SAMPLES * np.inf), "in states must be finite"),
        ((WEIGHTS, SAMPLES, BIAS[1:]), "6001 rows, but bias 6000"),
        ((WEIGHTS, SAMPLES, BIAS * np.nan), "each bias finite or -inf"),
        ((WEIGHTS, SAMPLES, None, 1), "below 1"),
        ((WEIGHTS, SAMPLES, None, np.nan), "below 1"),
    ],
)
def test_what_makes_no_head_says_why(arguments, words):
    with pytest.raises(lk.ArgumentError, match=words):
        lk.Head(*arguments)


def test_a_misused_head_says_why(head):
    with pytest.raises(lk.ArgumentError, match="75 numbers, not 74"):
        head.row(UNSEEN[0, 1:])
    with pytest.raises(lk.ArgumentError, match="one row"):
        head.row(UNSEEN)
    with pytest.raises(lk.ArgumentError, match="shorter than the vocab"):
        lk.Sampler(V + 1).sample(head.row(UNSEEN[0]))
    with pytest.raises(TypeError, match="save and load"):
        pickle.dumps(head)


def test_a_sampler_never_draws_a_heads_padding(head):
    sampler = lk.Sampler(100, temperature=0)
    assert sampler.sample(head.row(UNSEEN[0])) == head.logits(UNSEEN[0])[:100].argmax()


def test_progress_rises_to_1_and_its_exception_stops_the_build():
    shares = []
    lk.Head(WEIGHTS, SAMPLES, progress=shares.append)
    assert len(shares) > 1
    assert (shares, shares[-1]) == (sorted(shares), 1)
    with pytest.raises(ZeroDivisionError):
        lk.Head(WEIGHTS, SAMPLES, progress=lambda done: done / 0)


def test_ctrl_c_stops_a_build():
    class Weights:
        """Starts the clock as the build starts."""

        def __array__(self, *_, **__):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            return weights

    weights, shares = np.tile(WEIGHTS, (40, 1)), []
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            lk.Head(Weights(), SAMPLES, progress=shares.append)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert 1 not in shares


# ---- Several states, and what follows the product


def test_rows_give_the_tokens_of_single_rows_however_they_are_used(head):
    def samplers():
        cuts = [CHAT, {"temperature": 0}, {"top_p": 0.9}, {"min_p": 0.1}]
        return [lk.Sampler(V, seed=i, **cuts[i % 4]) for i in range(len(UNSEEN))]

    expected = [s.sample(head.logits(x)) for s, x in zip(samplers(), UNSEEN, strict=True)]
    states = UNSEEN.copy()
    rows, others = head.rows(states), head.rows(list(states))
    states[:] = 0
    assert isinstance(rows, list)
    for each in rows, rows, others:
        assert lk.Pool(V).sample(samplers(), each).tolist() == expected
    pairs = list(zip(samplers(), head.rows(UNSEEN[None]), strict=True))
    assert [s.sample(row) for s, row in reversed(pairs)] == expected[::-1]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lk.Sampler.sample, samplers(), head.rows(UNSEEN))) == expected
    assert 0 < rows[0].scored < V / 4
    assert head.rows([]) == head.rows(UNSEEN[:0]) == []
    with pytest.raises(lk.ArgumentError, match="must be a matrix"):
        head.rows(UNSEEN[0])


def test_a_head_pays_for_chat_and_not_for_mirostat():
    assert lk.Head.pays(lk.Sampler(V, **CHAT)) and lk.Head.pays(lk.Sampler(V, **CHAT), states=4)
    assert not lk.Head.pays(lk.Sampler(V, mirostat=2))
    with pytest.raises(TypeError, match="Sampler"):
        lk.Head.pays(CHAT)


def test_rows_that_were_never_used_give_their_queries_back():
    head = lk.Head(WEIGHTS, SAMPLES)
    for _ in range(3):
        lk.Sampler(V, **CHAT).sample(head.rows(UNSEEN[:5])[0])
        assert len(head._index.idle_queries) == 5


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
@pytest.mark.parametrize(
    ("after", "function"),
    [
        ({"scale": 0.25, "soft_cap": 0.125}, lambda x: 0.125 * np.tanh(x * 2)),
        ({"rounding": np.float16}, lambda x: x.astype(np.float16)),
        ({"transform": np.floor}, np.floor),
    ],
)
def test_a_function_after_the_product(layout, after, function):
    weights = layout(WEIGHTS)
    head = lk.Head(weights, SAMPLES, BIAS, **after)
    close(head.logits(UNSEEN[0]), function(lk.Head(weights, None, BIAS).logits(UNSEEN[0])))
    assert_same_tokens(head, UNSEEN)


@pytest.mark.parametrize(
    ("after", "error"),
    [
        ({"scale": 0}, lk.ArgumentError),
        ({"soft_cap": -1}, lk.ArgumentError),
        ({"rounding": "int8"}, lk.ArgumentError),
        ({"transform": np.negative}, lk.ArgumentError),
        ({"transform": lambda x: x[1:]}, lk.ArgumentError),
        ({"transform": 3}, TypeError),
    ],
)
def test_a_bad_function_after_the_product_is_named(after, error):
    with pytest.raises(error, match=next(iter(after))):
        lk.Head(WEIGHTS[:70], None, **after)
