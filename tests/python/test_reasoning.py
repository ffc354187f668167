import copy
import pickle

import pytest

import logitkit
from logitkit import ArgumentError, Sampler

WANTS_5 = [0, 0, 0, 0, 0, 10, 0, 0, 0, 0]


def chat(prompt=(8,), **settings):
    markers = {"reasoning_start": [8], "reasoning_end": [9], "reasoning_budget": 3}
    sampler = Sampler(10, temperature=0, **markers | settings)
    sampler.prompt(list(prompt))
    return sampler


def run(sampler, n):
    return [sampler.sample(WANTS_5, accept=True) for _ in range(n)]


def test_an_earlier_turn_that_was_cut_off_spends_nothing():
    assert run(chat([8, 1, 1, 1, 2, 2, 8]), 4) == [5, 5, 5, 9]
    assert run(chat([8, 1, 1, 1, 0, 2], stop_tokens=[0]), 4) == [5, 5, 5, 5]


def test_a_tool_call_ends_a_thought():
    sampler = chat(reasoning_other_ends=[[7], [1, 2]])
    sampler.accept([1])
    assert sampler.in_reasoning is True
    sampler.accept([2])
    assert sampler.in_reasoning is False
    assert run(sampler, 4) == [5, 5, 5, 5]


@pytest.mark.parametrize(
    "moved",
    [
        copy.copy,
        lambda sampler: pickle.loads(pickle.dumps(sampler)),
        lambda sampler: Sampler.load(sampler.save()),
    ],
)
def test_a_sampler_that_is_moved_in_mid_message_goes_on(moved):
    sampler = chat(reasoning_message=[1, 2], reasoning_other_ends=[[7]], utf8_fragments={3: 1})
    assert run(sampler, 4) == [5, 5, 5, 1]
    assert run(moved(sampler), 3) == [2, 9, 5]
    assert moved(sampler).settings == sampler.settings == Sampler(10, **sampler.settings).settings


def test_the_soft_budget_ends_a_thought_early_and_the_trace_says_so():
    sampler = chat(reasoning_budget=6, reasoning_soft_budget=2, reasoning_message=[1])
    assert run(sampler, 4) == [5, 5, 5, 5]
    (marker,) = sampler.trace(WANTS_5, ids=[9]).tokens
    assert marker.reason.startswith("reasoning_soft_budget moved it from rank 10 to 1")
    assert run(sampler, 2) == [9, 5]


def test_the_end_waits_for_a_character():
    fragments = logitkit.utf8_fragments([b"x", b"\xe8\xaa", b"\x9e", b"", "語".encode()])
    assert fragments == {1: 1, 2: -1}
    sampler = chat(reasoning_budget=2, utf8_fragments=fragments)
    sampler.accept([0, 1])
    assert sampler.sample(WANTS_5) == 5
    sampler.accept(2)
    assert sampler.sample(WANTS_5) == 9


class Tokenizer:
    def __init__(self, pieces):
        self.pieces = pieces

    def get_vocab(self):
        return {name: token for token, name in enumerate(self.pieces)}

    def decode(self, ids, *, skip_special_tokens):
        return b"".join(list(self.pieces.values())[i] for i in ids).decode(errors="replace")


def test_fragments_are_read_from_both_kinds_of_vocabulary():
    byte_level = {"x": b"x", "Ġèª": b" \xe8\xaa", "ŀ": b"\x9e", "Ã©": b"\xc3\xa9", "é": b"\xe9"}
    assert logitkit.utf8_fragments(Tokenizer(byte_level)) == {1: 1, 2: -1, 4: 2}
    fallback = {"<0xE8>": b"\xe8", "<0x41>": b"A", "é": b"\xc3\xa9", "▁x": b" x", "<0x9E>": b"\x9e"}
    assert logitkit.utf8_fragments(Tokenizer(fallback)) == {0: 2, 4: -1}


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"reasoning_message": [1] * 257}, ArgumentError, "at most 256"),
        ({"reasoning_other_ends": [[1] * 200] * 2}, ArgumentError, "at most 256"),
        ({"reasoning_other_ends": [[]]}, ArgumentError, "needs a token"),
        ({"reasoning_other_ends": [7]}, TypeError, "list of lists"),
        ({"utf8_fragments": [1, 2]}, TypeError, "mapping"),
        ({"utf8_fragments": {1: 4}}, ArgumentError, "from -3 to 3"),
        ({"utf8_fragments": {10: 1}}, ArgumentError, "utf8_fragments"),
    ],
)
def test_a_bad_setting_is_named(settings, error, words):
    with pytest.raises(error, match=words):
        chat(**settings)
