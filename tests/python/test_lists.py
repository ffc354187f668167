import json
import math
import sys

import numpy as np
import pytest
from reference import A

from logitkit import Sampler


@pytest.mark.parametrize(
    ("bias", "expected"),
    [
        ({0: False, 1: 2}, {0: -math.inf, 1: 2}),
        ({0: np.False_}, {0: -math.inf}),
        ({"3": -100, np.int64(1): np.float16(0.5)}, {3: -100, 1: 0.5}),
        ({"3": 1, 3: 2}, {3: 3}),
        ({"3": math.inf, 3: False, 2: 1}, {3: -math.inf, 2: 1}),
        ((np.array([2, 0, 2]), np.array([0.25, 1, 0.5], np.float32)), {0: 1, 2: 0.75}),
    ],
)
def test_each_spelling_of_a_bias_has_its_meaning(bias, expected):
    sampler = Sampler(4, bias=bias)
    assert sampler.bias == expected
    assert sampler.edited(np.zeros(4)).tolist() == [expected.get(i, 0) for i in range(4)]


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"bias": {0: True}}, TypeError, "False to ban"),
        ({"bias": {0: None}}, TypeError, "must be a number"),
        ({"bias": {0: "1"}}, TypeError, "must be a number"),
        ({"bias": {0: 10**400}}, ValueError, "too large"),
        ({"bias": {0: 1e300}}, ValueError, "too large"),
        ({"bias": {"Hello": 1}}, TypeError, "tokenize"),
        ({"bias": {"-1": 1}}, ValueError, "from 0 to 3, not -1"),
        ({"bias": {1.5: 1}}, TypeError, "integers"),
        ({"bias": ([1, 2], [3, 2])}, TypeError, "two arrays"),
        ({"bias": (np.arange(2), np.zeros(3))}, ValueError, "as many numbers"),
        ({"bias": (np.arange(2), np.zeros(2, bool))}, ValueError, "not bool"),
        ({"banned_sequences": [[1], [2.5]]}, TypeError, "integers"),
        ({"banned_sequences": [[1], [4]]}, ValueError, "from 0 to 3, not 4"),
        ({"banned_sequences": ["ab"]}, TypeError, "tokenize"),
        ({"banned_sequences": np.zeros((2, 0), int)}, ValueError, "needs a token"),
        ({"banned_sequences": np.zeros((2, 2))}, TypeError, "integers"),
        ({"top_p": False}, ValueError, "top_p must be from 0 to 1, not False"),
        ({"temperature": False}, ValueError, "not False"),
    ],
)
def test_a_value_that_could_be_misread_is_refused(keywords, error, words):
    with pytest.raises(error, match=words):
        Sampler(4, **keywords)


def test_false_still_turns_off_what_0_turns_off():
    assert Sampler(4, min_p=False, top_k=False, mirostat=False).settings == {}


@pytest.mark.parametrize(
    "sequences",
    [
        [[0, 1], (2, np.int32(3))],
        np.array([[0, 1], [2, 3]]),
        np.array([[0, 2], [1, 3]], np.uint8).T,
        [np.array([0, 1]), np.array([2, 3])],
        [np.array([[0, 1]]), range(2, 4)],
        [[[0, 1]], [[2, 3]]],
    ],
)
def test_each_form_of_sequences_bans_the_same(sequences):
    sampler = Sampler(4, banned_sequences=sequences)
    sampler.accept(2)
    assert sampler.banned_sequences == ((0, 1), (2, 3))
    assert sampler.edited(np.zeros(4)).tolist() == [0, 0, 0, -math.inf]


def test_a_list_is_copied_when_it_is_set():
    ids, values, sequences = np.array([1], np.int32), np.array([2.0]), np.array([[3]], np.int32)
    sampler = Sampler(4, bias=(ids, values), stop_tokens=ids, banned_sequences=sequences)
    ids[0] = values[0] = sequences[0] = 0
    assert sampler.settings == {"bias": {1: 2}, "stop_tokens": (1,), "banned_sequences": ((3,),)}


def lines_run(call):
    lines = []

    def trace(frame, event, argument):
        lines.append(event)
        return trace

    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(None)
    return len(lines)


@pytest.mark.parametrize(
    ("name", "of_size"),
    [
        ("bias", lambda n: dict.fromkeys(range(n), -1.5)),
        ("bias", lambda n: {str(i): -100 for i in range(n)}),
        ("bias", lambda n: (np.arange(n), np.ones(n))),
        ("banned_sequences", lambda n: [[i] * (1 + i % 3) for i in range(n)]),
        ("banned_sequences", lambda n: np.ones((n, 3), int)),
        ("dry_breakers", lambda n: list(np.ones((n, 2), int))),
        ("allowed_ids", lambda n: list(range(n))),
    ],
)
def test_setting_a_long_list_runs_no_python_for_each_entry(name, of_size):
    value = of_size(10_000)
    sampler = Sampler(10_000, **{name: value})
    assert 0 < lines_run(lambda: sampler.set(**{name: value}, top_k=1)) < 2000
    assert len(getattr(sampler, name)) == 10_000


def test_settings_survive_json():
    sampler = Sampler(
        8,
        seed=1,
        preset=["llama.cpp", "story"],
        bias={3: -100, 5: -math.inf, 1: 0.1},
        allowed_ids=np.arange(7),
        stop_tokens=[0],
        min_tokens=np.int64(2),
        source=[-1, 2],
        banned_sequences=np.array([[1, 2]]),
        dry_breakers=[[1], [2, 3]],
        skip_nan=True,
        presence_penalty=np.finfo(np.float32).max,
        repetition_penalty=np.finfo(np.float32).tiny,
    )
    again = Sampler(8, seed=1, **json.loads(json.dumps(sampler.settings)))
    assert again.settings == sampler.settings
    assert np.array_equal(again.distribution(A), sampler.distribution(A))
