import contextlib
import gc
import os
import pickle
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from reference import close, noise

import logitkit as lk

V, D = 6001, 75
CHAT = {"preset": "llama.cpp", "top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}

# As in a real model, a few directions hold most of a state.
WEIGHTS, BIAS = noise(V, D) / 8, noise(V, seed=1) / 4
STATES = noise(340, D, seed=2) * np.where(np.arange(D) < 8, 1, 0.1).astype(np.float32)
SAMPLES, UNSEEN = STATES[:300], STATES[300:]


@pytest.fixture(scope="module")
def head():
    return lk.Head(WEIGHTS, SAMPLES, BIAS)


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except (lk.NanError, lk.EmptyError) as error:
        return type(error)


def assert_same_tokens(head, states, bitmask=None, **settings):
    ours = lk.Sampler(head.vocab, seed=1, **(settings or CHAT))
    dense = ours.copy()
    for hidden in states:
        token = outcome(ours.sample, head.row(hidden), bitmask)
        assert token == outcome(dense.sample, head.logits(hidden), bitmask)
        if isinstance(token, int):
            ours.accept(token)
            dense.accept(token)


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


# ---- Files


@pytest.fixture
def saved(head, tmp_path):
    head.save(tmp_path / "index")
    return tmp_path / "index"


def test_a_loaded_head_is_the_saved_one_in_place(head, saved):
    loaded = lk.Head.load(str(saved), WEIGHTS, BIAS)
    assert (repr(loaded), saved.stat().st_size) == (repr(head), head.nbytes)
    assert str(saved) in Path("/proc/self/maps").read_text()
    assert_same_tokens(loaded, UNSEEN)


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: b"", "truncated|format"),
        (lambda data: data[:20], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data + b"\n", "damaged"),
        (lambda data: flipped(data, len(data) // 2), "damaged"),
        (lambda data: WEIGHTS.tobytes(), "format"),
    ],
)
def test_a_spoilt_file_names_the_cause(saved, spoil, words):
    saved.write_bytes(spoil(saved.read_bytes()))
    with pytest.raises(lk.ArgumentError, match=f"cannot load '.*index': .*({words})"):
        lk.Head.load(saved, WEIGHTS, BIAS)


def test_another_file_or_other_weights_name_the_cause(saved):
    changed = WEIGHTS.copy()
    changed[4000, 70] += 0.01
    for others in ((changed, BIAS), (WEIGHTS, None), (WEIGHTS[1:], BIAS[1:])):
        with pytest.raises(lk.ArgumentError, match="other weights or another bias"):
            lk.Head.load(saved, *others)
    with pytest.raises(FileNotFoundError, match="missing"):
        lk.Head.load(saved.with_name("missing"), WEIGHTS)
    with pytest.raises(lk.ArgumentError, match="not a regular file"):
        lk.Head.load(saved.parent, WEIGHTS)


def test_saving_over_a_loaded_file_harms_nobody(saved):
    loaded, link = lk.Head.load(saved, WEIGHTS, BIAS), saved.with_name("link")
    saved.chmod(0o640)
    link.symlink_to(saved)
    loaded.save(saved)
    lk.Head(WEIGHTS[:10], None).save(link)
    assert_same_tokens(loaded, UNSEEN)
    assert lk.Head.load(saved, WEIGHTS[:10]).vocab == 10
    assert saved.stat().st_mode & 0o777 == 0o640


def test_a_loaded_file_that_is_cut_is_an_error_and_no_crash(saved):
    row = lk.Head.load(saved, WEIGHTS, BIAS).row(UNSEEN[0])
    saved.write_bytes(b"")
    with pytest.raises(lk.Error, match="load it again"):
        lk.Sampler(V, **CHAT).sample(row)


@contextlib.contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_save_that_fails_leaves_the_old_file_and_no_other(head, saved):
    saved.write_bytes(b"old")
    with pytest.raises(OSError, match=r"too large: '.*index'"), files_limited_to(1000):
        head.save(saved)
    with pytest.raises(FileNotFoundError, match="missing/index"):
        head.save(saved.parent / "missing" / "index")
    with pytest.raises(lk.ArgumentError, match="not a regular file"):
        head.save(saved.parent)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (b"old", [saved])
