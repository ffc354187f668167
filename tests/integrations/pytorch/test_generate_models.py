"""Models under their own generation_config.json, beams, drafts, scores and `enable`."""

import copy
import functools
import pickle
import subprocess
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from test_generate import GPT2, PROMPTS, SMALL, T5, ids, load, same_as_stock
from test_generate_head import CHAT, SHORT, tiny

import logitkit as lk
from logitkit.transformers import disable, enable, generate, generate_arguments

WHISPER, BART = "openai/whisper-tiny", "facebook/bart-large-cnn"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCORES = {"return_dict_in_generate": True, "output_scores": True}
NEWS = [
    "The town council voted on Tuesday to rebuild the harbour wall, which a storm broke in "
    "January. The work will cost four million pounds and take two years. Fishermen said that they "
    "had waited too long, and that three boats had already left for other ports. The mayor "
    "promised that the harbour would stay open throughout.",
    "A farmer in Kent has found a pot of Roman coins under a field of barley. A museum will show "
    "them in the spring.",
]
SPOKEN = ["The old house stood at the end of the road, and nobody lived in it.", "Good morning."]


@functools.cache
def whisper():
    model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)
    return model, transformers.AutoProcessor.from_pretrained(WHISPER)


@functools.cache
def speech(text):
    """At 16 kHz. espeak-ng writes a header of 44 bytes, and 22,050 samples a second."""
    wave = subprocess.check_output(["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", text])
    samples = np.frombuffer(wave[44:], "<i2") / 2**15
    times = np.arange(0, len(samples) - 1, 22_050 / 16_000)
    return np.interp(times, np.arange(len(samples)), samples).astype(np.float32)


def heard(texts, **options):
    options |= {"sampling_rate": 16_000, "return_attention_mask": True, "return_tensors": "pt"}
    return dict(whisper()[1]([speech(text) for text in texts], **options))


def assert_same_output(model, **arguments):
    stock, ours = model.generate(**arguments, **SCORES), generate(model, **arguments, **SCORES)
    assert (type(ours), list(ours)) == (type(stock), list(stock))
    assert ours.sequences.tolist() == stock.sequences.tolist()
    indices = [getattr(each, "beam_indices", None) for each in (ours, stock)]
    if indices[1] is not None:
        torch.testing.assert_close(*indices)
        assert_close(ours.sequences_scores, stock.sequences_scores)
    return ours, stock


def assert_close(ours, stock):
    torch.testing.assert_close(ours, stock, atol=1e-3, rtol=1e-5)


# ---- Each model, with its own config


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize(
    "settings", [{}, {"return_timestamps": True, "repetition_penalty": 1.5}], ids=["own", "more"]
)
def test_whisper_writes_stocks_text_for_speech(settings, beams):
    model, processor = whisper()
    tokens = same_as_stock(model, **heard(SPOKEN), **settings, num_beams=beams)
    first, second = processor.batch_decode(tokens, skip_special_tokens=True)
    assert "The old house stood" in first
    assert "morning" in second


def test_whisper_follows_long_speech_through_its_stretches():
    inputs = heard([" ".join(NEWS), SPOKEN[0]], truncation=False, padding="longest")
    assert inputs["input_features"].shape[2] > 3000
    settings = {"language": "en", "return_timestamps": True, "condition_on_prev_tokens": True}
    settings |= {"temperature": (0.0, 0.5), "logprob_threshold": -3.0, "no_speech_threshold": 0.9}
    same_as_stock(whisper()[0], **inputs, **settings)


def test_whisper_times_the_tokens_of_beams():
    model, asked = whisper()[0], {"return_token_timestamps": True, "num_beams": 2}
    inputs = heard(SPOKEN) | asked | {"language": "en"}
    assert_close(dict(generate(model, **inputs)), dict(model.generate(**inputs)))


def test_whisper_falls_back_to_a_temperature_that_our_sampler_applies():
    model, inputs = whisper()[0], heard(SPOKEN[1:]) | {"language": "en", "max_new_tokens": 3}
    seen = []
    stage = lk.Stage("spy", lambda s: seen.append((s.temperature, len(s.ids))), after="top_k")
    settings = {"temperature": (0.5, 2.0), "logprob_threshold": 0.0, "top_k": 70, "seed": 1}
    first = generate(model, **inputs, **settings, stages=stage).tolist()
    assert sorted(set(seen)) == [(0.5, 70), (2.0, 70)]
    assert generate(model, **inputs, **settings).tolist() == first


def test_each_new_try_of_whispers_draws_other_random_numbers():
    model, inputs = whisper()[0], heard(SPOKEN[1:]) | {"language": "en", "max_new_tokens": 3}
    settings = inputs | {"logprob_threshold": 0.0, "seed": 1}
    once, twice = (generate(model, **settings, temperature=t) for t in (9.0, (9.0, 9.000001)))
    assert once.tolist() != twice.tolist()


@pytest.mark.parametrize("settings", [{}, {"num_beams": 1}], ids=["own", "greedy"])
def test_bart_summarises_as_stock_does(settings):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(BART)
    tokenizer = transformers.AutoTokenizer.from_pretrained(BART)
    inputs = tokenizer(NEWS, padding=True, return_tensors="pt")
    assert_same_output(model, **inputs, **settings)


@pytest.mark.parametrize("beams", [1, 3])
def test_smollm_chats_as_stock_does(beams):
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL, padding_side="left")
    chats = [[{"role": "user", "content": text}] for text in ("What is 2 + 2?", PROMPTS[1])]
    inputs = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    assert not inputs["attention_mask"].all()
    same_as_stock(model, **inputs, max_new_tokens=16, num_beams=beams)


# ---- Beams


def lean_to_even(input_ids, scores):
    """Depends on each beam's own tokens, and raises some log-probabilities above 0."""
    even = torch.arange(scores.shape[1]) % 2 == 0
    return scores + even * (input_ids[:, -1:] % 3)


BEAMS = {
    "plain": {},
    "penalties": {"repetition_penalty": 1.3, "no_repeat_ngram_size": 2, "min_new_tokens": 4},
    "never": {"length_penalty": 2.0, "early_stopping": "never", "eos_token_id": [1, 5, 13]},
    "at once": {"length_penalty": -0.5, "early_stopping": True, "eos_token_id": [1, 5, 13]},
    "forced": {"forced_bos_token_id": 77, "forced_eos_token_id": 99},
    "processor": {"logits_processor": [lean_to_even], "repetition_penalty": 1.3},
    "prefix": {"prefix_allowed_tokens_fn": lambda row, _: list(range(100 * row, 100 * row + 99))},
    "renormalised": {"renormalize_logits": True, "repetition_penalty": 1.5},
    "no cache": {"use_cache": False},
}


@pytest.mark.parametrize("name", [SMALL, T5])
@pytest.mark.parametrize("settings", BEAMS.values(), ids=BEAMS)
def test_beams_and_their_scores_equal_stocks_on_a_padded_batch(name, settings):
    model, _, inputs = load(name)
    asked = {"num_beams": 3, "num_return_sequences": 2, "max_new_tokens": 8}
    outputs = assert_same_output(model, **inputs, **settings, **asked)
    steps = [
        model.compute_transition_scores(x.sequences, x.scores, x.beam_indices) for x in outputs
    ]
    assert_close(*steps)


@pytest.mark.parametrize("family", ["Llama", "Mamba"])
def test_beams_move_any_cache(family):
    ours, stock = assert_same_output(tiny(family), **SHORT, num_beams=4, output_logits=True)
    assert_close(ours.logits, stock.logits)


def test_our_settings_reach_each_beam():
    model, inputs = load(SMALL)[0], ids(464, 1468) | {"num_beams": 2, "max_new_tokens": 4}
    first = model.generate(**inputs)[0, 2].item()
    stock = model.generate(**inputs, sequence_bias=[[[first], -9.0]])
    assert generate(model, **inputs, bias={first: -9}).tolist() == stock.tolist()
    assert stock[0, 2] != first


# ---- Scores and drafts


@pytest.mark.parametrize(
    "settings",
    [
        {"repetition_penalty": 1.3, "no_repeat_ngram_size": 2, "forced_eos_token_id": 9},
        {"do_sample": True, "temperature": 0.7, "top_p": 0.9, "repetition_penalty": 1.3},
        {"do_sample": True, "top_k": 5, "renormalize_logits": True},
    ],
    ids=["greedy", "sampled", "renormalised"],
)
def test_output_scores_are_stocks(settings):
    model, _, inputs = load(SMALL)
    asked = inputs | settings | SCORES | {"max_new_tokens": 1 if "do_sample" in settings else 3}
    seen = []

    def never(input_ids, scores, **_):
        seen.append(scores[-1])
        return torch.tensor([False])

    ours = generate(model, **asked, stopping_criteria=[never])
    assert_close(ours.scores, model.generate(**asked).scores)
    assert_close(tuple(seen), ours.scores)


@pytest.mark.parametrize("drafts", ["look-up", "assistant", "other tokenizer"])
def test_drafts_save_passes_and_change_no_text(drafts):
    model, tokenizer, _ = load(GPT2)
    inputs = dict(tokenizer("one two three, one two three, one", return_tensors="pt"))
    inputs |= {"max_new_tokens": 12}
    source = {"prompt_lookup_num_tokens": 4}
    if drafts == "assistant":
        source = {"assistant_model": load(SMALL)[0]}
    if drafts == "other tokenizer":
        source = {
            "assistant_model": transformers.AutoModelForCausalLM.from_pretrained(SMOL).float()
        }
        source |= {"assistant_tokenizer": transformers.AutoTokenizer.from_pretrained(SMOL)}
        source |= {"tokenizer": tokenizer}
    passes = []
    with model.lm_head.register_forward_hook(lambda *_: passes.append(1)):
        generate(model, **inputs, **source)
    assert len(passes) < 12
    blocked = inputs | SCORES | {"no_repeat_ngram_size": 5}
    ours, stock = generate(model, **blocked, **source), model.generate(**blocked)
    assert ours.sequences.tolist() == stock.sequences.tolist()
    assert_close(ours.scores, stock.scores)
    for sampled in CHAT, CHAT | {"mirostat": 2, "temperature": 1.5, "frequency_penalty": 0.3}:
        expected = generate(model, **inputs, **sampled).tolist()
        assert generate(model, **inputs, **sampled, **source).tolist() == expected


def test_a_draft_may_run_past_the_end_or_come_from_early_layers():
    model, _, inputs = load(T5)
    first = {key: value[:1] for key, value in inputs.items()}
    same_as_stock(model, **first, assistant_model=model, max_new_tokens=30)
    same_as_stock(tiny(), **SHORT, assistant_early_exit=1)
    model = load(SMALL)[0]
    for end in {"max_new_tokens": 2}, {"eos_token_id": 362, "max_new_tokens": 9}:
        same_as_stock(model, **ids(*[352, 362, 513] * 3), prompt_lookup_num_tokens=9, **end)


@pytest.mark.parametrize("ends_at", ["a stop token", "the length"])
@pytest.mark.parametrize(("rows", "beams"), [(1, 1), (2, 1), (1, 2)])
def test_a_loop_that_stops_one_step_late_changes_nothing(monkeypatch, rows, beams, ends_at):
    """As transformers' does on MPS, and on CUDA once it has compiled the model."""
    model = tiny("OPT", max_position_embeddings=7, word_embed_proj_dim=64)
    asked = {"inputs": torch.tensor([[5, 9, 300]] * rows), "max_new_tokens": 5, "num_beams": beams}
    if ends_at == "a stop token":  # after which no token is left
        asked |= {"allowed_ids": [2, 7, 8], "no_repeat_ngram_size": 1, "min_new_tokens": 2}
    expected = generate(model, **asked, **SCORES)
    monkeypatch.setattr(torch, "Event", mock.Mock())
    check = transformers.generation.utils.DeferredStopCheck
    monkeypatch.setattr(check, "is_supported", lambda *_, **__: True)
    late = generate(model, **asked, **SCORES)
    assert late.sequences.tolist() == expected.sequences.tolist()
    assert_close(late.scores, expected.scores)


# ---- enable


def test_an_enabled_model_uses_us_until_it_is_disabled():
    model, settings = tiny(), CHAT | {"dry_multiplier": 0.8}
    before = set(vars(model)), copy.deepcopy(model.generation_config)
    stock, expected = (
        model.generate(**SHORT).tolist(),
        generate(model, **SHORT, **settings).tolist(),
    )
    enable(model, top_k=3)
    enable(model, **settings)
    for each in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert each.generate(**SHORT).tolist() == expected != stock
    assert model.generate(SHORT["input_ids"], max_new_tokens=2, allowed_ids=[7])[0, -1] == 7
    only_8 = [lambda _, scores: scores + 99 * (torch.arange(2001) == 8)]
    assert model.generate(SHORT["input_ids"], None, only_8, max_new_tokens=1)[0, -1] == 8
    assert model.generate(**SHORT, top_k=1).tolist() == stock
    assert generate(model, **SHORT, **settings).tolist() == expected
    assert generate(tiny(), **SHORT, assistant_model=model).tolist() == stock
    disable(model)
    disable(model)
    assert (set(vars(model)), model.generation_config) == before
    assert model.generate(**SHORT).tolist() == stock


def test_enable_judges_its_settings_without_the_former_ones():
    model = tiny()
    stock = model.generate(**SHORT, num_beams=2).tolist()
    enable(model, do_sample=True)
    enable(model, num_beams=2)
    assert model.generate(**SHORT).tolist() == stock


@pytest.mark.parametrize("settings", [{"temperature": 1.4}, {"preset": "story"}], ids=str)
def test_an_enabled_pipelines_settings_beat_its_defaults(settings):
    model, tokenizer, _ = load(SMALL)
    pipe = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer)
    settings = settings | {"do_sample": True, "seed": 3, "max_new_tokens": 8}
    expected = pipe(PROMPTS, batch_size=2, **generate_arguments(model, **settings))
    enable(pipe, **settings)
    try:
        assert pipe(PROMPTS, batch_size=2) == expected
    finally:
        disable(pipe)


def test_an_enabled_speech_pipeline_writes_stocks_text():
    pipe = transformers.pipeline("automatic-speech-recognition", WHISPER)
    clips = [speech(text) for text in SPOKEN]
    stock = pipe(clips, batch_size=2)
    enable(pipe)
    assert pipe(clips, batch_size=2) == stock
    enable(pipe, banned_sequences=[pipe.tokenizer.encode(" morning", add_special_tokens=False)])
    assert " morning" in stock[1]["text"]
    assert " morning" not in pipe(clips[1])["text"]
