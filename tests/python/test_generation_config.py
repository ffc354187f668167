import math
import re

import numpy as np
import pytest

import logitkit as lk
from logitkit import settings_from_config


def test_without_do_sample_it_is_greedy_but_penalties_hold():
    config = {"temperature": 0.7, "top_p": 0.9, "repetition_penalty": 1.1, "num_beams": 1}
    assert settings_from_config(config) == {"temperature": 0, "repetition_penalty": 1.1}


def test_top_k_is_50_unless_set():
    assert settings_from_config({"do_sample": True, "top_k": None}) == {"top_k": 50}
    assert settings_from_config({"do_sample": True, "top_k": 0}) == {"top_k": 0}
    assert settings_from_config({"do_sample": 1}) == {"top_k": 50}


def test_lists_and_lengths_are_translated():
    config = {
        "eos_token_id": [2, 3],
        "min_length": 10,
        "bad_words_ids": [[2], [2, 4]],
        "sequence_bias": [[[5], 1.5], [[6], 1.0]],
        "suppress_tokens": [6],
        "encoder_no_repeat_ngram_size": 3,
    }
    assert settings_from_config(config, prompt_length=4) == {
        "temperature": 0,
        "min_tokens": 6,
        "stop_tokens": [2, 3],
        "banned_sequences": [[2, 4]],
        "bias": {5: 1.5, 6: -math.inf},
        "source_ngram_size": 3,
    }
    assert settings_from_config(config | {"min_new_tokens": 2})["min_tokens"] == 2


def test_the_controls_of_a_sequence_to_sequence_model_are_translated():
    config = {
        "eos_token_id": 2,
        "forced_bos_token_id": 0,
        "forced_eos_token_id": [3, 2],
        "max_length": 10,
        "exponential_decay_length_penalty": (4, 1.5),
        "encoder_repetition_penalty": 1.2,
        "sequence_bias": {(5,): 1.5, (5, 6): -1.0},
    }
    settings = settings_from_config(config, prompt_length=1)
    assert settings == {
        "temperature": 0,
        "forced_tokens": [0],
        "last_tokens": [2],
        "length_limit": 9,
        "stop_tokens": [2],
        "stop_decay_start": 4,
        "stop_decay_factor": 1.5,
        "source_repetition_penalty": 1.2,
        "bias": {5: 1.5},
        "sequence_bias": [((5, 6), -1.0)],
    }
    assert lk.Sampler(9, **settings).sample(np.arange(9.0)) == 0
    later = settings_from_config(config | {"max_new_tokens": 3, "begin_suppress_tokens": [1]}, 2)
    assert (later["length_limit"], later["begin_suppress_tokens"]) == (3, [1])
    assert "forced_tokens" not in later


@pytest.mark.parametrize("value", [1.5, [4], [4, 1.5, 2], [-1, 1.5], ["4", 1.5]])
def test_a_malformed_length_penalty_is_named(value):
    with pytest.raises((lk.ArgumentError, TypeError), match="exponential_decay_length_penalty"):
        settings_from_config({"exponential_decay_length_penalty": value})


@pytest.mark.parametrize(
    "config",
    [
        {"num_beams": 4, "do_sample": True},
        {"forced_eos_token_id": [0, 1], "do_sample": True},
        {"begin_suppress_tokens": [1], "forced_bos_token_id": 0},
        {"a_future_sampler": 1},
    ],
    ids=lambda config: next(iter(config)),
)
def test_a_setting_that_we_lack_is_an_error(config):
    with pytest.raises(lk.UnsupportedError, match=next(iter(config))):
        settings_from_config(config)


def test_one_error_names_all_that_we_lack_and_its_advice_works():
    config = {"guidance_scale": 2.0, "remove_invalid_values": True, "repetition_penalty": 1.1}
    with pytest.raises(lk.UnsupportedError) as error:
        settings_from_config(config)
    advice = dict.fromkeys(re.findall(r"(\w+)=None", str(error.value)))
    assert settings_from_config(config | advice) == {"temperature": 0, "repetition_penalty": 1.1}


def test_a_config_with_beams_gives_a_search_what_it_needs():
    config = {"num_beams": 2, "eos_token_id": 2, "temperature": 0.5, "top_k": 1}
    sampler = lk.Sampler(3, **settings_from_config(config))
    search = lk.BeamSearch(sampler, width=2, max_tokens=5)
    _, tokens = search.advance(np.log([[0.3, 0.2, 0.5]], dtype=np.float32))
    assert tokens.tolist() == [0, 1]
    assert [(each.tokens, each.stopped) for each in search.finished] == [([2], True)]


def test_without_do_sample_no_stage_of_ours_makes_it_random():
    config = {"dynatemp_range": 0.8, "xtc_probability": 1, "mirostat": 2, "top_n_sigma": 1}
    config |= {"top_h": 0.4, "adaptive_target": 0.5}
    assert settings_from_config(config) == {"temperature": 0}


def test_a_value_that_transformers_skips_is_off():
    config = {"epsilon_cutoff": 1.0, "eta_cutoff": -1, "top_p": 2, "no_repeat_ngram_size": -1}
    assert settings_from_config(config | {"do_sample": True, "min_length": -1}) == {"top_k": 50}


def test_ids_may_be_arrays_and_may_lie_past_the_vocabulary():
    config = {"eos_token_id": np.array([2, 9]), "suppress_tokens": {9, 3}, "min_new_tokens": 1}
    assert settings_from_config(config | {"bad_words_ids": [(2,)]}, vocab=9) == {
        "temperature": 0,
        "min_tokens": 1,
        "stop_tokens": [2],
        "bias": {3: -math.inf},
    }
