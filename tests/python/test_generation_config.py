import math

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


@pytest.mark.parametrize(
    "config",
    [
        {"num_beams": 4},
        {"forced_eos_token_id": 0},
        {"begin_suppress_tokens": [1]},
        {"sequence_bias": [[[1, 2], 1.0]]},
        {"top_h": 0.4},
        {"a_future_sampler": 1},
    ],
    ids=lambda config: next(iter(config)),
)
def test_a_setting_that_we_lack_is_an_error(config):
    with pytest.raises(lk.UnsupportedError, match=next(iter(config))):
        settings_from_config(config)


def test_without_do_sample_no_stage_of_ours_makes_it_random():
    config = {"dynatemp_range": 0.8, "xtc_probability": 1, "mirostat": 2, "top_n_sigma": 1}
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
