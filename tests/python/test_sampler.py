import copy
import inspect
import math
import pickle

import numpy as np
import pytest
from reference import A, close, log_softmax, noise, softmax

import logitkit as lk
from logitkit import Sampler


def kept(sampler, logits, bitmask=None):
    return np.flatnonzero(sampler.distribution(logits, bitmask)).tolist()


def test_the_package_is_an_installed_one():
    assert "site-packages" in lk.__file__


@pytest.mark.parametrize("parameter", lk.PARAMETERS.values(), ids=lk.PARAMETERS)
def test_a_parameter_is_a_keyword_and_an_attribute_that_names_its_range(parameter):
    name, other = parameter.name, 0 if parameter.default == 1 and parameter.is_switch else 1
    other = (3 if parameter.whole else 0.3) if parameter.default == other else other
    assert getattr(Sampler(4), name) == parameter.default
    assert name in inspect.signature(Sampler).parameters
    sampler = Sampler(4, **{name: other})
    assert sampler.settings == {name: other}
    for wrong in (math.nan, math.inf, parameter.least * 2 - 2):
        with pytest.raises(lk.ArgumentError) as raised:
            setattr(sampler, name, wrong)
        assert f"{name} must be {parameter.range}" in str(raised.value)
    assert getattr(sampler, name) == other
    setattr(sampler, name, None)
    assert sampler.settings == {}


def test_a_misspelt_setting_is_refused_with_a_suggestion():
    with pytest.raises(TypeError, match="did you mean 'temperature'"):
        Sampler(4, temprature=1)
    with pytest.raises(AttributeError, match="did you mean 'top_p'"):
        Sampler(4).topp = 0.5
    with pytest.raises(lk.ArgumentError, match=r"did you mean 'llama\.cpp'"):
        Sampler(4, preset="llamacpp")


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"top_p": "0.9"}, TypeError, "top_p must be a number"),
        ({"top_k": 1.5}, ValueError, "top_k must be a whole number"),
        ({"top_k": 10**400}, ValueError, "too large"),
        ({"seed": -1}, ValueError, "seed must be from 0"),
        ({"stream": 2**32}, ValueError, "stream must be from 0"),
        ({"bias": {4: 1}}, ValueError, "from 0 to 3, not 4"),
        ({"bias": {2**32: 1}}, ValueError, "from 0 to 3"),
        ({"bias": {1: math.nan}}, ValueError, "NaN"),
        ({"bias": [1, 2]}, TypeError, "map token ids"),
        ({"allowed_ids": []}, ValueError, "pass None"),
        ({"stop_tokens": [1.0]}, TypeError, "integers"),
        ({"source": "text"}, TypeError, "tokenize"),
        ({"source": range(10**30)}, ValueError, "more than"),
        ({"banned_sequences": [1, 2]}, TypeError, "list of lists"),
        ({"dry_breakers": [[]]}, ValueError, "needs a token"),
        ({"order": ["top_k", "top_k"]}, ValueError, "twice"),
        ({"order": "top_k"}, TypeError, "list of stages"),
    ],
)
def test_a_bad_setting_says_what_is_wrong(keywords, error, words):
    with pytest.raises(error, match=words):
        Sampler(4, **keywords)


@pytest.mark.parametrize("vocab", [0, -1, lk.MAX_VOCAB + 1, 2**70])
def test_a_vocab_out_of_range_is_refused(vocab):
    with pytest.raises(lk.ArgumentError, match="vocab must be from 1 to 4194304"):
        Sampler(vocab)


def test_set_changes_all_or_nothing():
    sampler = Sampler(8, top_k=3, bias={1: 2.0})
    before = sampler.distribution(A)
    with pytest.raises(lk.ArgumentError):
        sampler.set(top_k=5, bias={2: 1.0}, allowed_ids=[1], order=["xtc"], top_p=2)
    assert sampler.settings == {"top_k": 3, "bias": {1: 2.0}}
    assert np.array_equal(sampler.distribution(A), before)


def test_keywords_override_presets():
    sampler = Sampler(2, preset=["llama.cpp", "story"], temperature=2, top_p=0.8)
    assert (sampler.penalty_window, sampler.frequency_penalty) == (64, 0.3)
    assert sampler.order[-3:] == ("temperature", "epsilon_cutoff", "eta_cutoff")
    assert kept(sampler, [2, 0]) == [0]
    sampler.order = None
    assert kept(sampler, [2, 0]) == [0, 1]


def test_repr_rebuilds_the_sampler():
    sampler = Sampler(8, seed=5, stream=2, repetition_penalty=1.2, top_k=4, bias={1: -2.0})
    assert repr(sampler) == (
        "Sampler(8, seed=5, stream=2, top_k=4, repetition_penalty=1.2, bias={1: -2.0})"
    )
    assert len(repr(Sampler(8, source=range(10_000)))) < 200


def test_penalties_count_the_prompt_and_the_output_as_documented():
    sampler = Sampler(3, repetition_penalty=2, frequency_penalty=0.5, presence_penalty=0.25)
    sampler.prompt([-1, 0, 0, 99])
    sampler.accept(np.array([1, 2]))
    sampler.rewind()
    sampler.accept(np.int64(1))
    assert sampler.length == 6
    assert sampler.edited([4, 4, 4]).tolist() == [2, 0.75, 4]


@pytest.mark.parametrize("token", [-1, 3, 2**32, 2**80, 1.0, True, [0, 3], "a", None])
def test_a_bad_token_is_not_accepted(token):
    sampler = Sampler(3)
    with pytest.raises((lk.ArgumentError, TypeError), match="from 0 to 2"):
        sampler.accept(token)
    assert sampler.length == 0


def test_rewinding_too_far_is_refused():
    sampler = Sampler(3)
    sampler.accept([1, 2])
    with pytest.raises(lk.ArgumentError, match="from 0 to 2, not 3"):
        sampler.rewind(3)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"allowed_ids": {1, 3}}, [1, 3]),
        ({"bias": {2: math.inf}}, [2]),
        ({"stop_tokens": 3, "min_tokens": 5}, [0, 1, 2]),
        ({"source": [2, 0, 2, 1], "source_ngram_size": 2}, [2, 3]),
        ({"banned_sequences": [[0], (2, 3), np.array([0, 1])]}, [1, 2]),
        ({"dry_multiplier": 1e3, "dry_allowed_length": 1}, [0, 2, 3]),
        ({"dry_multiplier": 1e3, "dry_allowed_length": 1, "dry_breakers": [[1]]}, [0, 1, 2, 3]),
    ],
)
def test_lists_take_effect_until_a_reset(settings, expected):
    sampler = Sampler(4, **settings)
    sampler.accept([2, 1, 2])
    assert kept(sampler, np.zeros(4)) == expected
    sampler.reset()
    assert (sampler.settings, sampler.length, kept(sampler, np.zeros(4))) == ({}, 0, [0, 1, 2, 3])


def generation(sampler):
    return [sampler.sample(row, accept=True) for row in noise(30, 8)]


def test_copies_go_on_alike_until_given_another_stream():
    sampler = Sampler(8, frequency_penalty=0.2, bias={1: 1.0}, mirostat=2)
    generation(sampler)
    reused = Sampler(8, top_k=1)
    reused.copy_from(sampler)
    copies = [sampler.copy(), copy.copy(sampler), copy.deepcopy(sampler), reused]
    other = sampler.copy(stream=1)
    assert {(repr(each), each.mu) for each in copies} == {(repr(sampler), sampler.mu)}
    expected = generation(sampler)
    assert all(generation(each) == expected for each in copies)
    assert generation(other) != expected
    with pytest.raises(lk.ArgumentError, match="vocabularies differ"):
        Sampler(9).copy_from(sampler)


def test_a_sampler_is_rebuilt_from_its_settings():
    sampler = Sampler(8, preset="llama.cpp", presence_penalty=0.1, banned_sequences=[[1, 2]])
    settings = pickle.loads(pickle.dumps(sampler.settings))
    assert generation(Sampler(8, seed=sampler.seed, **settings)) == generation(sampler)
    assert Sampler(8).seed != sampler.seed


def test_draws_follow_the_distribution():
    sampler = Sampler(8, seed=1, temperature=1.5)
    counts = np.bincount([sampler.sample(A) for _ in range(20_000)], minlength=8)
    expected = 20_000 * softmax(A / 1.5)
    assert ((counts - expected) ** 2 / expected).sum() < 24.3  # chi-square, 7 degrees, 0.1%


def test_the_outputs_of_a_step_agree():
    sampler = Sampler(5, top_k=3)
    logits = np.log([0.12, 0.5, 0.05, 0.3, 0.03])
    probs = np.array([0.5, 0.3, 0.12]) / 0.92
    ids, found = sampler.survivors(logits)
    assert ids.tolist() == [1, 3, 0]
    close(found, probs)
    assert sampler.survivors(logits, limit=2)[0].tolist() == [1, 3]
    close(sampler.entropy(logits), -(probs * np.log(probs)).sum())
    assert [sampler.sample_at(logits, u) for u in (0, 0.2, 0.99)] == [0, 1, 3]
    with pytest.raises(lk.ArgumentError, match="below 1"):
        sampler.sample_at(logits, 1)


def test_logprobs_are_raw_or_processed():
    sampler, logits = Sampler(3, seed=0, temperature=0.5, top_k=2), [999, 1000, 998]
    token = sampler.copy().sample(logits)
    raw = sampler.copy().sample_logprobs(logits, top_n=10**12)
    assert (raw.token, list(raw.top), raw.rank) == (token, [1, 0, 2], 2 - token)
    close([raw.top[i] for i in range(3)], log_softmax(logits))
    assert raw.logprob == raw.top[token]
    processed = sampler.sample_logprobs(logits, top_n=3, mode="processed", accept=True)
    close(list(processed.top.values()), [-0.126928, -2.126928])
    assert sampler.length == 1


def test_statuses_become_exceptions():
    sampler = Sampler(3, temperature=0)
    with pytest.raises(lk.NanError, match="skip_nan"):
        sampler.sample([math.nan, 1, 2], accept=True)
    with pytest.raises(lk.EmptyError, match="banned"):
        sampler.sample([1, 2, -math.inf], np.array([0b100], np.int32))
    with pytest.raises(lk.ArgumentError, match="2 logits is shorter than the vocab of 3"):
        sampler.distribution([1, 2])
    assert sampler.length == 0
    assert sampler.sample([1, 3, 2, 9]) == 1


def test_the_trace_tells_why_a_token_vanished():
    sampler = Sampler(
        8, repetition_penalty=5, top_p=0.5, bias={7: -math.inf}, no_repeat_ngram_size=2
    )
    sampler.accept([0, 6, 0])
    trace = sampler.trace(A)
    names = ["raw", "no_repeat_ngram_size", "bias", "repetition_penalty", "top_p"]
    assert [phase.name for phase in trace.phases] == list(trace.tokens[0].after) == names
    assert [phase.survivors for phase in trace.phases] == [8, 7, 6, 6, 2]
    reasons = {token.id: token.reason for token in trace.tokens}
    assert reasons[0] == "repetition_penalty moved it from rank 1 to 3; top_p then cut it"
    assert (reasons[1], reasons[3]) == ("", "top_p cut it")
    assert (reasons[6], reasons[7]) == ("no_repeat_ngram_size banned it", "bias banned it")
    close([token.after["top_p"].prob for token in trace.tokens], sampler.distribution(A))
    assert [token.dropped_by for token in sampler.trace(A, ids=[6, 1]).tokens] == [names[1], None]


def test_every_backend_gives_the_same_bits():
    sampler, logits = Sampler(5000, top_p=0.9), noise(5000)
    results = set()
    for name in lk.backends():
        lk.select_backend(name)
        assert lk.backend() == name
        results.add(sampler.distribution(logits).tobytes())
    lk.select_backend("auto")
    assert len(results) == 1
    with pytest.raises(lk.ArgumentError, match="choose from auto, scalar"):
        lk.select_backend("gpu")
    with pytest.raises(lk.UnsupportedError):
        lk.select_backend("avx2" if "neon" in lk.backends() else "neon")


@pytest.mark.parametrize(("output", "yielded"), [([0], False), ([0, 1], True)])
def test_the_trace_tells_whether_the_bans_yielded(output, yielded):
    sampler = Sampler(2, no_repeat_ngram_size=1, bans_yield=True)
    sampler.accept(output)
    trace = sampler.trace([1.0, 0.0])
    assert trace.bans_yielded is yielded
    assert trace.phases[-1].survivors == (2 if yielded else 1)
