import pickle

import numpy as np
import pytest
from reference import noise

import logitkit as lk
from logitkit import Sampler


def chi_square(draws, bins):
    counts, expected = np.bincount(draws, minlength=bins), len(draws) / bins
    return ((counts - expected) ** 2 / expected).sum()


@pytest.mark.parametrize(
    ("take_back", "fair"), [(Sampler.backtrack, True), (Sampler.rewind, False)]
)
def test_a_token_drawn_in_place_of_a_banned_one_is_fair_only_after_backtrack(take_back, fair):
    sampler, row, redrawn = Sampler(4), np.zeros(4, np.float32), []
    for seed in range(6000):
        sampler.reset()
        sampler.reseed(seed)
        if sampler.sample(row, accept=True) == 0:
            take_back(sampler, 1)
            redrawn.append(sampler.sample(row, np.array([0b1110], np.int32)) - 1)
    assert len(redrawn) > 1300
    assert (chi_square(redrawn, 3) < 13.8) == fair  # 2 degrees, 0.1%


def test_backtracking_again_and_again_draws_fairly():
    sampler, row, draws = Sampler(10, seed=1), np.zeros(10, np.float32), []
    for _ in range(3000):
        draws.append(10 * sampler.sample(row, accept=True) + sampler.sample(row, accept=True))
        sampler.backtrack(2)
    assert chi_square(draws, 100) < 148.2  # 99 degrees, 0.1%


@pytest.mark.parametrize("keep", [0, 3])
def test_draws_stay_fair_in_a_context_that_shifts(keep):
    sampler, row, draws = Sampler(100, seed=1), np.zeros(100, np.float32), []
    sampler.prompt(range(20))
    for _ in range(4000):
        sampler.forget(sampler.length - 8, keep=keep)
        draws.append(sampler.sample(row, accept=True))
    assert sampler.length == 9
    assert chi_square(draws, 100) < 148.2
    assert 75 <= len(set(draws[:200])) <= 97  # about 87


def test_forgetting_changes_no_draw_under_min_tokens_and_mirostat():
    whole = Sampler(8, seed=1, mirostat=2, mirostat_tau=2, min_tokens=12, stop_tokens=[0])
    shifted = whole.copy()
    for row in noise(60, 8):
        assert shifted.sample(row, accept=True) == whole.sample(row, accept=True)
        shifted.forget(1)
    assert (shifted.length, shifted.mu) == (0, whole.mu)


def test_penalties_see_only_what_is_left():
    sampler = Sampler(5, presence_penalty=1)
    sampler.accept([0, 1, 2, 3])
    sampler.forget(2, keep=1)
    assert sampler.edited(np.zeros(5)).tolist() == [-1, 0, 0, -1, 0]


def test_dropping_more_than_there_is_changes_nothing():
    sampler = Sampler(3)
    sampler.accept([1, 2])
    for call, words in [
        (lambda: sampler.backtrack(3), "n must be from 0 to 2, not 3"),
        (lambda: sampler.forget(2, keep=1), "n must be from 0 to 1, not 2"),
        (lambda: sampler.forget(0, keep=3), "keep must be from 0 to 2, not 3"),
        (lambda: sampler.forget(-1), "not -1"),
    ]:
        with pytest.raises(lk.ArgumentError, match=words):
            call()
    assert sampler.length == 2


def draws_after_two_resets(sampler):
    def draws():
        sampler.reset()
        return [sampler.sample(np.zeros(1000, np.float32), accept=True) for _ in range(8)]

    return draws(), draws()


@pytest.mark.parametrize("seed", [None, 0, 7])
@pytest.mark.parametrize(
    "moved",
    [
        lambda sampler: sampler,
        lambda sampler: sampler.copy(stream=3),
        lambda sampler: pickle.loads(pickle.dumps(sampler)),
        lambda sampler: Sampler.load(sampler.save()),
    ],
)
def test_a_reset_repeats_only_a_seed_that_the_caller_gave(seed, moved):
    sampler = moved(Sampler(1000, seed=seed))
    stream, (first, second) = sampler.stream, draws_after_two_resets(sampler)
    assert (first == second, sampler.stream) == (seed is not None, stream)
    sampler.reseed(5 if seed is None else None)
    first, second = draws_after_two_resets(sampler)
    assert (first == second) == (seed is None)
