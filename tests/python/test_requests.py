import math
import re

import numpy as np
import pytest

import logitkit as lk

ENGINES = ["openai", "vllm", "llama.cpp", "ollama"]


class Tokenizer:
    """Takes the longest piece each time."""

    pieces = ("</s>", "\n", ":", ".\n", " ", "a", "b", "ab", " ab", "c", "c<", ">", "<")
    eos_token_id = 0

    def encode(self, text, add_special_tokens):
        assert not add_special_tokens
        pattern = "|".join(map(re.escape, sorted(self.pieces, key=len, reverse=True)))
        return [self.pieces.index(piece) for piece in re.findall(pattern, text)]

    def decode(self, ids, skip_special_tokens):
        return "".join(self.pieces[token] for token in ids)

    def get_vocab(self):
        return {piece: token for token, piece in enumerate(self.pieces)}


def sampler(engine, tokenizer=None, **request):
    return lk.Sampler(100, **lk.settings_from_request(request, engine, tokenizer))


@pytest.mark.parametrize(
    ("engine", "preset", "defaults"),
    [
        ("openai", None, {}),
        ("vllm", "vllm", {}),
        ("ollama", "llama.cpp", {"temperature": 0.8, "top_k": 40, "top_p": 0.9}),
        (
            "llama.cpp",
            "llama.cpp",
            {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "dry_window": 64},
        ),
    ],
)
def test_a_request_with_nothing_about_sampling_has_the_engines_defaults(engine, preset, defaults):
    request = {"model": "m", "messages": [], "stop": ["x"], "n": 2, "top_p": None, "metadata": {}}
    request |= {"response_format": {"type": "json_object"}, "top_k\0": 3, "\ud800": 1}
    want = lk.Sampler(1, preset=preset, **defaults).settings
    assert lk.settings_from_request(request, engine) == want


@pytest.mark.parametrize(
    ("engine", "sent", "setting", "value"),
    [
        ("openai", {"frequency_penalty": -2}, "frequency_penalty", -2),
        ("openai", {"top_k": 20.0}, "top_k", 20),
        ("openai", {"no_repeat_ngram_size": 3}, "no_repeat_ngram_size", 3),
        ("vllm", {"top_k": -1}, "top_k", 0),
        ("vllm", {"temperature": 1e-3}, "temperature", 0.01),
        ("vllm", {"temperature": 0}, "temperature", 0),
        ("vllm", {"allowed_token_ids": [3, 4]}, "allowed_ids", (3, 4)),
        ("vllm", {"ignore_eos": True, "bad_words": [], "use_beam_search": False}, "bias", None),
        ("vllm", {"thinking_token_budget": 0}, "reasoning_budget", 0),
        ("vllm", {"trace_decode_token_ids": [5, 5]}, "forced_tokens", (5, 5)),
        ("vllm", {"repetition_detection": {"min_count": 3}}, "loop_count", 0),
        (
            "vllm",
            {"repetition_detection": {"min_count": 3, "max_pattern_size": 9}},
            "loop_count",
            3,
        ),
        ("llama.cpp", {"temperature": -1}, "temperature", 0),
        ("llama.cpp", {"top_k": -5}, "top_k", 0),
        ("llama.cpp", {"top_p": 1.5}, "top_p", 1),
        ("llama.cpp", {"top_n_sigma": -1}, "top_n_sigma", 0),
        ("llama.cpp", {"dry_base": 0}, "dry_base", 1.75),
        ("llama.cpp", {"repeat_last_n": 0}, "penalty_window", 0),
        ("llama.cpp", {"dry_penalty_last_n": -1}, "dry_window", -1),
        ("llama.cpp", {"repeat_penalty": 1.2, "repetition_penalty": 1}, "repetition_penalty", 1.2),
        ("llama.cpp", {"mirostat": 2, "repeat_penalty": 1.2}, "repetition_penalty", 1),
        ("llama.cpp", {"mirostat": 2, "samplers": []}, "temperature", 0.8),
        ("llama.cpp", {"mirostat": False, "tfs_z": 1, "top_a": 0}, "mirostat", 0),
        ("llama.cpp", {"mirostat_mode": 2}, "mirostat", 2),
        ("llama.cpp", {"mirostat": 1, "mirostat_mode": 2}, "mirostat", 1),
        ("llama.cpp", {"mirostat_tau": 0, "mirostat_eta": -1, "mirostat": 0}, "mirostat_tau", 5),
        ("llama.cpp", {"dry_allowed_length": 0, "dynatemp_exponent": -1}, "dry_allowed_length", 2),
        ("llama.cpp", {"dry_allowed_length": 0, "dry_multiplier": 1, "samplers": "k"}, "top_k", 40),
        ("ollama", {"options": {"repeat_penalty": 0, "repeat_last_n": 0}}, "repetition_penalty", 1),
        ("llama.cpp", {"samplers": []}, "temperature", 1),
        ("llama.cpp", {"samplers": ["top_k", "penalties", "dry"]}, "top_k", 40),
        ("llama.cpp", {"adaptive_target": 0.5}, "adaptive_target", -1),
        ("llama.cpp", {"adaptive_target": 0.5, "samplers": "am"}, "adaptive_target", 0.5),
        ("llama.cpp", {"thinking_budget_tokens": 9}, "reasoning_budget", 9),
        ("ollama", {"options": {"repeat_penalty": 1.1, "num_ctx": 9}}, "repetition_penalty", 1.1),
        ("ollama", {"options": {"typical_p": 0}}, "typical_p", 1),
        ("ollama", {"options": {"mirostat": 1}}, "mirostat", 1),
        ("ollama", {"options": {"mirostat": 2, "repeat_penalty": 1.2}}, "repetition_penalty", 1.2),
        ("ollama", {"options": {"mirostat": 2, "top_k": 5}}, "mirostat", 0),
        ("vllm", {"samplers": ["top_k"], "temperature": 0.5}, "temperature", 0.5),
        ("llama.cpp", {"repeat_penalty": 1.2, "repetition_penalty": 0}, "repetition_penalty", 1.2),
    ],
)
def test_a_field_means_what_it_does_to_its_engine(engine, sent, setting, value):
    assert getattr(sampler(engine, **sent), setting) == value


@pytest.mark.parametrize(
    ("engine", "defaults", "sent", "same_as"),
    [
        ("vllm", {"temperature": 0.6}, {"temperature": None}, {"temperature": 0.6}),
        (
            "vllm",
            {"temperature": 0.6, "top_k": 9},
            {"temperature": 0},
            {"temperature": 0, "top_k": 9},
        ),
        ("vllm", {"top_k": 9, "seed": 3}, {"top_k": -1, "seed": -1}, {}),
        ("vllm", {"top_p": None}, {}, {}),
        (
            "vllm",
            {"bad_words": [[1]], "logit_bias": {"2": 1}},
            {"bad_words": [], "logit_bias": {}},
            {},
        ),
        ("vllm", {"logit_bias": {"2": 1}}, {"logit_bias": None}, {"logit_bias": {"2": 1}}),
        ("vllm", {"stop_token_ids": [1]}, {"stop_token_ids": [2]}, {"stop_token_ids": [2, 1]}),
        (
            "vllm",
            {"repetition_detection": {"min_count": 3, "max_pattern_size": 9}},
            {"repetition_detection": {"min_count": 4, "max_pattern_size": None}},
            {"loop_count": 4, "loop_max_period": 9},
        ),
        (
            "llama.cpp",
            {"repeat_penalty": 1.1},
            {"repetition_penalty": 1.3},
            {"repeat_penalty": 1.3},
        ),
        ("llama.cpp", {"repetition_penalty": 1.1}, {"repeat_penalty": 1}, {}),
        ("llama.cpp", {"dry_base": 2}, {"dry_base": 0}, {"dry_base": 2}),
        ("llama.cpp", {"samplers": "kt"}, {"top_p": 0.5}, {"samplers": "kt"}),
        (
            "llama.cpp",
            {"reasoning_budget_tokens": 9},
            {"thinking_budget_tokens": 5},
            {"reasoning_budget": 5},
        ),
        (
            "llama.cpp",
            {"reasoning_budget_tokens": 9},
            {"thinking_budget_tokens": -1},
            {"reasoning_budget": 9},
        ),
        (
            "llama.cpp",
            {"reasoning_budget_end_tags": [[1], [2]]},
            {"reasoning_budget_end_tag": [3]},
            {"reasoning_budget_end_tags": [[3]]},
        ),
        ("ollama", {"options": {"top_k": 9}}, {"options": {"seed": 1}}, {"top_k": 9, "seed": 1}),
        ("ollama", {"options": {"top_k": 9}}, {"options": None, "top_k": 3}, {"top_k": 3}),
        ("ollama", {"top_k": 9}, {"options": {"top_k": None}}, {"top_k": 9}),
    ],
)
def test_defaults_hold_where_the_request_gives_no_value(engine, defaults, sent, same_as):
    got = lk.settings_from_request(sent, engine, defaults=defaults)
    assert got == lk.settings_from_request(same_as, engine)


def test_a_bad_value_is_shown_whether_it_is_a_default_or_not():
    with pytest.raises(lk.ArgumentError, match=r"top_p must be .*, not 3"):
        lk.settings_from_request({"top_p": 3}, "vllm", defaults={"top_p": 2})
    with pytest.raises(lk.ArgumentError, match=r"top_p must be .*, not 2"):
        lk.settings_from_request({"top_p": None}, "vllm", defaults={"top_p": 2})
    with pytest.raises(lk.ArgumentError, match="defaults must be a JSON object"):
        lk.settings_from_request({}, "vllm", defaults=[])


@pytest.mark.parametrize("engine", ENGINES)
def test_the_order_of_keys_never_matters(engine):
    sent = {"reasoning_budget_tokens": 9, "thinking_budget_tokens": 5, "reasoning_budget": 1}
    sent |= {"repeat_penalty": 1.1, "repetition_penalty": 1.2, "mirostat": 0, "mirostat_mode": 2}
    sent |= {"reasoning_budget_end_tags": [[1]], "reasoning_budget_end_tag": [2]}
    forwards = lk.settings_from_request(sent, engine)
    assert forwards == lk.settings_from_request(dict(reversed(sent.items())), engine)
    assert (forwards["reasoning_budget"], forwards["reasoning_end"]) == (9, [1])


def test_any_end_tag_ends_a_thought_and_the_message_comes_before_the_first():
    request = {"reasoning_budget_tokens": 2, "reasoning_budget_start_tag": "<"}
    request |= {"reasoning_budget_end_tags": ["", ">", ":a", ">"], "reasoning_budget_message": "cb"}

    def text_of(wanted):
        s = sampler("llama.cpp", Tokenizer(), temperature=0, **request)
        s.prompt([12])
        rows = np.eye(100, dtype=np.float32)[wanted]
        return Tokenizer().decode([s.sample(row, accept=True) for row in rows], False)

    assert text_of([6] * 6) == "bbcb>b"
    assert text_of([11, 6, 6, 6]) == ">bbb"
    assert text_of([2, 5, 6, 6]) == ":abb"


@pytest.mark.parametrize("field", ["reasoning_budget_tokens", "thinking_token_budget"])
def test_a_turn_that_was_cut_off_spends_nothing_when_the_model_opens_the_thought(field):
    markers = {"reasoning_budget_start_tag": [8], "reasoning_budget_end_tags": [[9]]}
    engine = "vllm" if field == "thinking_token_budget" else "llama.cpp"
    request = {"temperature": 0, field: 3}
    s = lk.Sampler(10, **lk.settings_from_request(request, engine, defaults=markers, stop_tokens=2))
    s.prompt([8, 1, 1, 1, 2, 3])
    assert [s.sample(row, accept=True) for row in np.eye(10)[[8, 5, 5, 5, 5]]] == [8, 5, 5, 5, 9]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_seed_of_minus_one_is_random_and_others_keep_every_bit(engine):
    assert sampler(engine, seed=-1).seed != sampler(engine, seed=-1).seed
    assert sampler(engine, seed=0).seed == 0
    assert sampler(engine, seed=2**63 - 1).seed == 2**63 - 1
    assert sampler(engine, seed=-2).seed == 2**64 - 2
    is_random = "seed" not in lk.settings_from_request({"seed": 2**32 - 1}, engine)
    assert is_random == (engine in ("llama.cpp", "ollama"))


def test_each_form_of_logit_bias():
    assert sampler("vllm", logit_bias={"7": -500, "8": 1}).bias == {7: -100, 8: 1}
    pairs = [[7, -500], [7, 1], [8, False], ["abc", 2]]
    want = {7: -497, 8: -math.inf, 9: 2}
    assert sampler("llama.cpp", Tokenizer(), logit_bias=pairs).bias == want
    banned = sampler("llama.cpp", Tokenizer(), ignore_eos=True, logit_bias={"0": 1, "c": False})
    assert banned.bias == {0: -math.inf, 9: -math.inf}


def test_text_becomes_the_sequences_that_the_engine_makes():
    words = sampler("vllm", Tokenizer(), bad_words=[" ab", "c", [1, 2]]).banned_sequences
    assert words == ((7,), (8,), (9,), (1, 2))
    dry = {"dry_multiplier": 0.8}
    assert sampler("llama.cpp", Tokenizer(), **dry).dry_breakers == ((1,), (3,), (2,))
    split = sampler("llama.cpp", Tokenizer(), **dry, dry_sequence_breakers=["<>", ""])
    assert split.dry_breakers == ((10, 11), (12, 11))
    assert sampler("llama.cpp", dry_sequence_breakers=["\n"]).dry_breakers is None
    with pytest.warns(UserWarning, match="dry_sequence_breakers"):
        assert sampler("llama.cpp", **dry).dry_breakers is None
    tags = {"reasoning_budget_start_tag": "<a>", "reasoning_budget_end_tags": ["<b>"]}
    thinking = sampler("llama.cpp", Tokenizer(), **tags)
    assert (thinking.reasoning_start, thinking.reasoning_end) == ((12, 5, 11), (12, 6, 11))


def test_the_servers_watermark_is_used_unless_the_request_declines_it():
    mark = lk.Watermark(key=7)
    assert lk.settings_from_request({}, "openai", watermark=mark) == {"watermark": mark}
    declined = lk.settings_from_request({"watermarking": False}, "vllm", watermark=mark)
    assert "watermark" not in declined


def test_min_tokens_holds_back_the_models_stop_tokens_and_the_requests():
    request = {"min_tokens": 2, "stop_token_ids": [9]}
    assert sampler("vllm", Tokenizer(), **request).stop_tokens == (9, 0)
    assert lk.settings_from_request(request, "vllm", stop_tokens=[4, 9])["stop_tokens"] == [9, 4]
    with pytest.raises(lk.ArgumentError, match=r"min_tokens .* give stop_tokens"):
        lk.settings_from_request({"min_tokens": 2}, "vllm")


@pytest.mark.parametrize(
    ("engine", "sent"),
    [
        ("openai", {"best_of": 3}),
        ("vllm", {"use_beam_search": True}),
        ("vllm", {"logits_processors": ["my.Processor"]}),
        ("ollama", {"tfs_z": 0.9}),
        ("llama.cpp", {"samplers": ["infill"]}),
        ("llama.cpp", {"samplers": "kk"}),
        ("llama.cpp", {"samplers": ["top_k", "penalties"], "repeat_penalty": 1.1}),
    ],
)
def test_what_logitkit_lacks_is_named(engine, sent):
    with pytest.raises(lk.UnsupportedError, match=next(iter(sent))):
        sampler(engine, **sent)


@pytest.mark.parametrize(
    "sent",
    [
        {"temperature": "0.7"},
        {"temperature": math.nan},
        {"temperature": 10**400},
        {"top_p": False},
        {"top_k": 1.5},
        {"repeat_penalty": 0},
        {"mirostat_tau": 0, "mirostat": 2},
        {"mirostat_tau": "5"},
        {"dry_allowed_length": 0, "dry_multiplier": 1},
        {"seed": 0.5},
        {"seed": True},
        {"seed": 2**70},
        {"samplers": [1]},
        {"logit_bias": 3},
        {"logit_bias": [[1]]},
        {"logit_bias": {"1": True}},
        {"logit_bias": {"-1": 1}},
        {"logit_bias": {"Hello": 1}},
        {"ignore_eos": True},
        {"min_tokens": 2},
        {"reasoning_budget_message": "Enough."},
        {"reasoning_budget_end_tags": "</think>"},
        {"watermarking": "no"},
        {"allowed_token_ids": []},
        {"stop_token_ids": ["1"]},
        {"bad_words": "word"},
        {"bad_words": ["word"]},
        {"bad_words": [[]]},
        {"dry_sequence_breakers": ["\n"], "dry_multiplier": 1},
    ],
    ids=str,
)
def test_a_bad_value_is_named(sent):
    with pytest.raises(lk.ArgumentError, match=next(iter(sent))):
        sampler("llama.cpp", **sent)


def test_an_unknown_engine_and_a_request_that_is_no_object_are_refused():
    with pytest.raises(lk.ArgumentError, match="did you mean 'llama"):
        lk.settings_from_request({}, "llamacpp")
    with pytest.raises(lk.ArgumentError, match="JSON object"):
        lk.settings_from_request([], "openai")
    with pytest.raises(lk.ArgumentError, match="options"):
        lk.settings_from_request({"options": [1]}, "ollama")
