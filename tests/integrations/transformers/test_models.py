"""Models with processors or decoding loops of their own give transformers' own output."""

import pytest
import torch
from tiny import build, ids, listed

import logitkit as lk
from logitkit.transformers import disable, enable, generate, generate_arguments

PROMPT = ids(5, 9, 30)
SAMPLED = {"do_sample": True, "temperature": 1.8}


def same_as_stock(model, torch_seed=0, **arguments):
    """By each of the three ways in."""

    def output(run, *inputs, **keywords):
        torch.manual_seed(torch_seed)
        return listed(run(*inputs, **keywords))

    stock = output(model.generate, **arguments)
    assert output(generate, model, **arguments) == stock
    assert output(model.generate, **generate_arguments(model, **arguments)) == stock
    enable(model)
    assert output(model.generate, **arguments) == stock
    disable(model)
    return stock


def test_dia_samples_under_torchs_seed_and_under_ours():
    model, asked = build("DiaForConditionalGeneration"), PROMPT | SAMPLED | {"max_new_tokens": 20}
    assert len({str(same_as_stock(model, seed, **asked)) for seed in range(5)}) == 5
    assert len({str(generate(model, **asked, seed=seed % 5).tolist()) for seed in range(6)}) == 5


def test_vibevoice_keeps_its_constraint():
    model = build("VibeVoiceForConditionalGeneration")
    asked = PROMPT | {"max_new_tokens": 4, "return_dict_in_generate": True}
    same_as_stock(model, **asked)
    names = "audio_bos_token_id", "audio_eos_token_id", "audio_token_id", "eos_token_id"
    drawn = generate(model, **asked).sequences[0, 3:].tolist()
    assert set(drawn) <= {getattr(model.config, name) for name in names}


def test_unlimited_ocr_keeps_its_window_of_ngrams():
    model = build("UnlimitedOcrForConditionalGeneration")
    asked = PROMPT | {"max_new_tokens": 20, "repetition_penalty": 0.1, "no_repeat_ngram_size": 2}
    whole = same_as_stock(model, **asked)
    model.generation_config.no_repeat_ngram_window_size = 9  # as its checkpoint has one
    assert same_as_stock(model, **asked, no_repeat_ngram_window_size=4) != whole


def test_csm_stops_at_its_length():
    model = build("CsmForConditionalGeneration")
    assert len(same_as_stock(model, **PROMPT, max_new_tokens=5)[0]) == 5


@pytest.mark.parametrize("name", ["Musicgen", "HiggsAudioV2"])
@pytest.mark.parametrize("settings", [{"do_sample": False}, SAMPLED], ids=["greedy", "sampled"])
def test_a_model_of_audio_runs_as_it_does_alone(name, settings):
    model = build(f"{name}ForConditionalGeneration")
    same_as_stock(model, **PROMPT, **settings, max_new_tokens=8)


@pytest.mark.parametrize("name", ["Csm", "HiggsAudioV2", "VibeVoice"])
def test_a_setting_of_ours_raises_in_a_models_own_loop(name):
    model = build(f"{name}ForConditionalGeneration")
    enable(model, bias={9: 100})
    with pytest.raises(lk.UnsupportedError, match="bias"):
        model.generate(**PROMPT, max_new_tokens=2)
