import copy
import functools

import numpy as np
import pytest
import torch
import transformers

import logitkit as lk
from logitkit.transformers import generate, generate_arguments

GPT2, T5 = "openai-community/gpt2", "google/flan-t5-small"
PROMPTS = [
    "Summarize: the cat sat on the mat, and the dog sat on the mat, and the cat sat on the dog.",
    "Write a story about a lighthouse.",
    "1, 2, 3,",
]


@functools.cache
def load(name):
    kind = transformers.AutoModelForSeq2SeqLM if name == T5 else transformers.AutoModelForCausalLM
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if name == GPT2:
        tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    inputs = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    assert not inputs.attention_mask.all()
    return kind.from_pretrained(name), tokenizer, dict(inputs)


@functools.cache
def plain_output(name):
    model, _, inputs = load(name)
    return model.generate(**inputs, max_new_tokens=24)


@pytest.mark.parametrize("name", [GPT2, T5])
@pytest.mark.parametrize(
    "settings",
    [
        {"repetition_penalty": 1.3},
        {"no_repeat_ngram_size": 2},
        {"repetition_penalty": 0.8, "no_repeat_ngram_size": 3},
        {"encoder_no_repeat_ngram_size": 2, "min_new_tokens": 20},
    ],
    ids=lambda settings: "+".join(settings),
)
def test_greedy_output_equals_stock_on_a_padded_batch(name, settings):
    model, _, inputs = load(name)
    stock = model.generate(**inputs, **settings, max_new_tokens=24).tolist()
    assert generate(model, **inputs, **settings, max_new_tokens=24).tolist() == stock
    assert stock != plain_output(name).tolist()


@pytest.mark.parametrize("name", [GPT2, T5])
def test_a_generation_config_with_lists_and_early_stops_equals_stock(name):
    model, tokenizer, inputs = load(name)
    start = 1 if name == T5 else inputs["input_ids"].shape[1]
    first, second, third = plain_output(name)[:, start:].tolist()
    config = transformers.GenerationConfig(
        max_new_tokens=24,
        min_length=start + 3,
        eos_token_id=[tokenizer.eos_token_id, tokenizer.encode("a.", add_special_tokens=False)[-1]],
        pad_token_id=tokenizer.pad_token_id,
        bad_words_ids=[first[1:3]],
        suppress_tokens=second[:1],
        sequence_bias=[[third[:1], -3.0]],
    )
    before = copy.deepcopy(config), copy.deepcopy(model.generation_config)
    ours = generate(model, generation_config=config, **inputs)
    assert (config, model.generation_config) == before
    assert ours.tolist() == model.generate(generation_config=config, **inputs).tolist()
    assert (ours[:, -1] == tokenizer.pad_token_id).any()


def test_the_models_own_settings_apply_once_and_can_be_turned_off(monkeypatch):
    model, _, inputs = load(GPT2)
    plain = plain_output(GPT2)[:, :-12].tolist()
    own = {"do_sample": True, "top_k": 1, "temperature": 0.5, "repetition_penalty": 1.1}
    monkeypatch.setattr(model, "generation_config", copy.deepcopy(model.generation_config))
    model.generation_config.update(**own, max_new_tokens=12)
    assert generate(model, **inputs).tolist() == model.generate(**inputs).tolist() != plain
    assert generate(model, **inputs, repetition_penalty=None).tolist() == plain


def test_sampling_draws_what_a_sampler_would_from_the_same_logits():
    model, _, inputs = load(GPT2)
    settings = {"temperature": 0.9, "top_p": 0.9, "frequency_penalty": 2, "dry_multiplier": 0.8}
    asked = {"output_logits": True, "return_dict_in_generate": True, "num_return_sequences": 2}
    output = generate(
        model, **inputs, **settings, **asked, do_sample=True, seed=4, max_new_tokens=8
    )
    assert len({tuple(row) for row in output.sequences.tolist()}) == 6
    for row, tokens in enumerate(output.sequences):
        sampler = lk.Sampler(model.config.vocab_size, seed=4, stream=row, top_k=50, **settings)
        sampler.prompt(inputs["input_ids"][row // 2])
        drawn = [sampler.sample(logits[row], accept=True) for logits in output.logits]
        assert drawn == tokens[-8:].tolist()


def test_the_distribution_of_a_config_is_stocks():
    model, _, inputs = load(GPT2)
    config = {"do_sample": True, "temperature": 1.3, "top_p": 0.9, "repetition_penalty": 1.2}
    asked = {"output_logits": True, "output_scores": True, "return_dict_in_generate": True}
    stock = model.generate(**inputs, **config, **asked, max_new_tokens=1)
    sampler = lk.Sampler(model.config.vocab_size, **lk.settings_from_config(config))
    sampler.prompt(inputs["input_ids"][0])
    ours = sampler.distribution(stock.logits[0][0])
    np.testing.assert_allclose(ours, stock.scores[0][0].softmax(0), rtol=1e-4)


def test_torchs_seed_streamers_and_processors_work_as_usual():
    model, tokenizer, _ = load(GPT2)
    prompt = tokenizer("One day", return_tensors="pt").input_ids
    streamer = transformers.TextIteratorStreamer(tokenizer, timeout=1)

    def only_even(input_ids, scores):
        return scores.masked_fill(torch.arange(scores.shape[1]) % 2 == 1, -torch.inf)

    def tokens(seed, **more):
        torch.manual_seed(seed)
        settings = {"do_sample": True, "max_new_tokens": 6, "logits_processor": [only_even]}
        return generate(model, prompt, **settings, **more)[0].tolist()

    first = tokens(1, streamer=streamer)
    assert first == tokens(1) != tokens(2)
    assert "".join(streamer) == tokenizer.decode(first)
    assert not any(token % 2 for token in first[2:])


def test_our_lists_add_to_the_configs():
    model, _, inputs = load(GPT2)
    asked = {"max_new_tokens": 1, "output_logits": True, "return_dict_in_generate": True}
    a, b, c, d, e = model.generate(**inputs, **asked).logits[0][0].topk(5).indices.tolist()
    stock = {"suppress_tokens": [a], "bad_words_ids": [[b]]}
    ours = {"bias": {c: -100}, "banned_sequences": [[d]]}
    assert generate(model, **inputs, **stock, **ours, max_new_tokens=1)[0, -1] == e


def test_embeddings_may_stand_for_the_prompt():
    model, _, inputs = load(GPT2)
    embedded = model.get_input_embeddings()(inputs["input_ids"][:1])
    arguments = {"inputs_embeds": embedded, "max_new_tokens": 8, "repetition_penalty": 1.5}
    assert generate(model, **arguments).tolist() == model.generate(**arguments).tolist()


@pytest.mark.parametrize(
    "settings",
    [
        {"num_beams": 2},
        {"guidance_scale": 1.5},
        {"output_scores": True},
        {"assistant_model": 1},
        {"cache_implementation": "paged"},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_setting_that_we_lack_is_an_error(settings):
    model, _, inputs = load(GPT2)
    with pytest.raises(lk.UnsupportedError, match=next(iter(settings))):
        generate(model, **inputs, **settings)


@pytest.mark.parametrize("tokens", [1, 2])
def test_arguments_serve_one_call(tokens):
    model, _, inputs = load(GPT2)
    arguments = generate_arguments(model, **inputs, max_new_tokens=tokens)
    model.generate(**arguments)
    with pytest.raises(lk.ArgumentError, match="one call"):
        model.generate(**arguments)
