import copy
import functools

import numpy as np
import pytest
import torch
import transformers

import logitkit as lk
from logitkit.transformers import generate, generate_arguments

GPT2, T5 = "openai-community/gpt2", "google/flan-t5-small"
SMALL = "distilbert/distilgpt2"
PROMPTS = [
    "Summarize: the cat sat on the mat, and the dog sat on the mat, and the cat sat on the dog.",
    "Write a story about a lighthouse.",
    "1, 2, 3,",
]


@functools.cache
def load(name):
    kind = transformers.AutoModelForSeq2SeqLM if name == T5 else transformers.AutoModelForCausalLM
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if name != T5:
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
        {"exponential_decay_length_penalty": (3, 1.1)},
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


@pytest.mark.parametrize("name", [SMALL, T5])
def test_each_control_of_the_start_the_end_and_phrases_equals_stock(name):
    model, tokenizer, _ = load(name)
    inputs = tokenizer(PROMPTS[1], return_tensors="pt")
    start = 1 if name == T5 else inputs.input_ids.shape[1]
    short = {"max_new_tokens": 5}
    plain = model.generate(**inputs, **short)[0, start:].tolist()
    for settings in (
        {"begin_suppress_tokens": plain[:1], **short},
        {"sequence_bias": [[plain[1:3], -9.0], [plain[:1], 1.0]], **short},
        {"encoder_repetition_penalty": 3.0, **short},
        {"forced_bos_token_id": 77, "forced_eos_token_id": 99, **short},
        {"forced_eos_token_id": [99, 88], "max_length": start + 5},
    ):
        stock = model.generate(**inputs, **settings)[0, start:].tolist()
        assert generate(model, **inputs, **settings)[0, start:].tolist() == stock != plain, settings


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
        sampler.prompt(inputs["input_ids"][row // 2][inputs["attention_mask"][row // 2] == 1])
        drawn = [sampler.sample(logits[row], accept=True) for logits in output.logits]
        assert drawn == tokens[-8:].tolist()


@pytest.mark.parametrize("cut", [{"top_p": 0.9}, {"top_h": 0.6}], ids=str)
def test_the_distribution_of_a_config_is_stocks(cut):
    model, _, inputs = load(GPT2)
    config = {"do_sample": True, "temperature": 1.3, "repetition_penalty": 1.2, **cut}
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


def ids(*tokens):
    return {
        "input_ids": torch.tensor([tokens]),
        "attention_mask": torch.ones(1, len(tokens)).long(),
    }


def same_as_stock(model, **arguments):
    stock = model.generate(**arguments).tolist()
    assert generate(model, **arguments).tolist() == stock
    return stock


def test_one_set_of_arguments_serves_any_calls():
    model = load(SMALL)[0]
    settings = {"max_new_tokens": 2, "no_repeat_ngram_size": 1}
    arguments = generate_arguments(model, **settings)
    first = model.generate(**ids(15496), **arguments)
    # Each is as long as the last call's next step would have been.
    for inputs in ids(464, 1468, 2156), ids(15496), ids(*first[0]), load(SMALL)[2]:
        stock = model.generate(**inputs, **settings)
        assert model.generate(**inputs, **arguments).tolist() == stock.tolist()


def test_calls_that_share_arguments_may_overlap():
    model = load(SMALL)[0]
    arguments = generate_arguments(model, do_sample=True, seed=1, max_new_tokens=4)

    def interrupt(input_ids, scores, **_):
        model.generate(**ids(464, 1468), **arguments)
        return torch.tensor([False])

    interrupted = model.generate(**ids(15496), **arguments, stopping_criteria=[interrupt])
    assert interrupted.tolist() == model.generate(**ids(15496), **arguments).tolist()


@pytest.mark.parametrize("batch_size", [1, 2])
def test_a_pipeline_over_a_list_gives_stocks_text(batch_size):
    model, tokenizer, _ = load(SMALL)
    pipeline = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer)
    prompts = ["Hello", "The old house", *PROMPTS]
    settings = {"max_new_tokens": 2, "repetition_penalty": 1.3, "do_sample": False}
    ours = pipeline(prompts, batch_size=batch_size, **generate_arguments(model, **settings))
    assert ours == pipeline(prompts, batch_size=batch_size, **settings)


@pytest.mark.parametrize("name", [SMALL, T5])
def test_padding_changes_no_sampled_text(name):
    model, tokenizer, _ = load(name)
    settings = {"do_sample": True, "seed": 7, "min_new_tokens": 10, "max_new_tokens": 10}
    settings |= {"repetition_penalty": 1.1, "prompt_ignore_length": 1}
    alone, padded = (
        generate(model, **tokenizer(prompts, padding=True, return_tensors="pt"), **settings)
        for prompts in (PROMPTS[2:], PROMPTS[::-1])
    )
    assert alone[0, -10:].tolist() == padded[0, -10:].tolist()


def test_padding_changes_no_text_in_a_pipeline():
    model, tokenizer, _ = load(SMALL)
    pipeline = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer)
    arguments = generate_arguments(model, do_sample=True, seed=7, max_new_tokens=10)
    assert pipeline(PROMPTS[::-1], batch_size=3, **arguments)[0] == pipeline(
        PROMPTS[2], **arguments
    )


@pytest.mark.parametrize(
    "mask", [[0, 0, 1, 1], [1, 0, 1, 1], None], ids=["left", "hole", "implied"]
)
@pytest.mark.parametrize("setting", ["no_repeat_ngram_size", "encoder_no_repeat_ngram_size"])
def test_padding_is_in_no_ngram(setting, mask):
    model, pad = load(SMALL)[0], 13
    tokens = [464, pad, 1468, 2156] if mask and mask[0] else [pad, pad, 464, 1468]
    inputs = {"input_ids": torch.tensor([tokens]), "pad_token_id": pad}
    inputs |= {"attention_mask": torch.tensor([mask])} if mask else {}
    output = generate(model, **inputs, **{setting: 1}, allowed_ids=[pad, 464], max_new_tokens=1)
    assert output[0, -1] == pad


@pytest.mark.parametrize("by", ["its stop token", "a criterion"])
def test_a_finished_row_is_sampled_no_more(by):
    model, tokenizer, inputs = load(SMALL)
    forced = tokenizer.eos_token_id if by == "its stop token" else 30_000

    def allowed(row, tokens):
        return [forced] if row == 0 else list(range(1000))

    def stop(input_ids, scores, **_):
        return input_ids[:, -1] == 30_000

    for size in 1, 3:
        asked = {"prefix_allowed_tokens_fn": allowed, "stopping_criteria": [stop]}
        stock = same_as_stock(model, **inputs, **asked, no_repeat_ngram_size=size, max_new_tokens=6)
        assert stock[0][-6:] == [forced] + [tokenizer.eos_token_id] * 5


def test_a_row_that_draws_the_pad_token_or_cannot_be_padded_goes_on():
    model, _, inputs = load(SMALL)
    settings = inputs | {"max_new_tokens": 6, "repetition_penalty": 1.2}
    first = model.generate(**settings)[0, -6].item()
    assert same_as_stock(model, **settings, pad_token_id=first)[0][-5] != first

    def stop_row_0(input_ids, scores, **_):
        return torch.arange(len(input_ids)) == 0

    same_as_stock(model, **settings, eos_token_id=None, stopping_criteria=[stop_row_0])


def test_a_constraint_sees_the_prompt_that_a_repeated_row_came_from():
    model, _, inputs = load(SMALL)
    asked = {"do_sample": True, "num_return_sequences": 2, "max_new_tokens": 1}
    output = generate(model, **inputs, **asked, prefix_allowed_tokens_fn=lambda row, _: [row])
    assert output[:, -1].tolist() == [0, 0, 1, 1, 2, 2]


def test_stop_strings_and_a_streamer_beside_the_arguments_work():
    model, tokenizer, inputs = load(SMALL)
    stops = {"stop_strings": [" the", ",", "\n"], "tokenizer": tokenizer, "max_new_tokens": 30}
    assert len(same_as_stock(model, **inputs, **stops)[0]) < inputs["input_ids"].shape[1] + 30
    streamer = transformers.TextIteratorStreamer(tokenizer, timeout=1)
    arguments = generate_arguments(model, **ids(464), max_new_tokens=3)
    text = tokenizer.decode(model.generate(**arguments, streamer=streamer)[0])
    assert "".join(streamer) == text


@pytest.mark.parametrize(
    ("processor", "settings"),
    [
        (transformers.RepetitionPenaltyLogitsProcessor(0.9), {"repetition_penalty": 2.0}),
        (transformers.NoRepeatNGramLogitsProcessor(9), {"no_repeat_ngram_size": 1}),
        (transformers.SuppressTokensLogitsProcessor([0]), {"suppress_tokens": [11, 362]}),
    ],
)
def test_a_callers_processor_replaces_the_setting_of_its_class(processor, settings):
    model, arguments = load(SMALL)[0], ids(352, 11, 362, 11, 352, 11) | {"max_new_tokens": 2}
    replaced = same_as_stock(model, **arguments, **settings, logits_processor=[processor])
    assert replaced != same_as_stock(model, **arguments, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"top_k": None},
        {"top_k": None, "epsilon_cutoff": 1.0, "eta_cutoff": 1.0},
        {"top_p": 1.5, "typical_p": 2.0, "epsilon_cutoff": -1.0, "no_repeat_ngram_size": -1},
        {"temperature": None, "top_k": 5, "suppress_tokens": [318, 60_000]},
        {"top_k": 5, "suppress_tokens": torch.tensor([318, 373])},
        {"top_k": 5, "eos_token_id": torch.tensor([318, 373]), "min_new_tokens": 1},
        {"top_k": 5, "eos_token_id": [318, 60_000], "min_length": 4},
    ],
    ids=str,
)
def test_a_keyword_leaves_the_survivors_that_it_does_in_stock(settings):
    model = load(SMALL)[0]
    asked = {"output_logits": True, "return_dict_in_generate": True, "max_new_tokens": 1}
    asked |= ids(464, 1468, 2156) | settings | {"do_sample": True}
    stock = model.generate(**asked, output_scores=True)
    ours = generate(model, **asked, seed=3, num_return_sequences=40).sequences[:, -1]
    sampler = lk.Sampler(model.config.vocab_size, seed=3)
    sampler.prompt(asked["input_ids"])
    assert ours.tolist() == [sampler.copy(stream=row).sample(stock.scores[0]) for row in range(40)]


def test_watermarked_replies_to_one_prompt_differ_and_each_is_detected():
    watermark = lk.Watermark(12345)
    asked = {"do_sample": True, "num_return_sequences": 4, "seed": 1, "watermark": watermark}
    asked |= ids(7454, 2402) | {"min_new_tokens": 30, "max_new_tokens": 30}
    replies = generate(load(SMALL)[0], **asked)[:, 2:].tolist()
    assert len(set(map(tuple, replies))) == 4
    assert all(watermark.detect(reply).p_value < 1e-3 for reply in replies)


@pytest.mark.parametrize("place", ["keyword", "model"])
@pytest.mark.parametrize("ids_too", [0, 2, 3])
def test_min_length_counts_embeddings_as_stock_does(monkeypatch, place, ids_too):
    model, prompt = load(SMALL)[0], ids(464, 1468, 2156)["input_ids"]
    arguments = {"inputs_embeds": model.get_input_embeddings()(prompt), "max_new_tokens": 8}
    arguments |= {"input_ids": prompt[:, :ids_too]} if ids_too else {}
    arguments |= {"attention_mask": torch.ones_like(prompt), "sequence_bias": [[[50256], 99.0]]}
    if place == "model":
        monkeypatch.setattr(model.generation_config, "min_length", 7)
    else:
        arguments["min_length"] = 7
    stock = same_as_stock(model, **arguments)[0]
    assert ids_too + 1 < len(stock) < ids_too + 8


def test_with_no_length_given_a_long_prompt_gets_stocks():
    assert len(same_as_stock(load(SMALL)[0], **ids(*range(100, 125)))[0]) == 45


@pytest.mark.parametrize(
    "settings",
    [
        {"dynatemp_range": 0.8},
        {"preset": "llama.cpp", "xtc_probability": 1, "xtc_threshold": 0.001},
        {"mirostat": 2, "temperature": 2.0},
    ],
    ids=lambda settings: "+".join(settings),
)
def test_without_do_sample_our_stages_are_ignored_with_a_warning(settings):
    model, _, inputs = load(SMALL)
    with pytest.warns(UserWarning, match="without do_sample"):
        ours = generate(model, **inputs, **settings, do_sample=False, max_new_tokens=8)
    assert ours.tolist() == plain_output(SMALL)[:, :-16].tolist()


def test_stop_tokens_stop_beside_the_models_own():
    model, tokenizer, inputs = load(SMALL)
    settings = inputs | {"max_new_tokens": 24, "min_new_tokens": 2}
    for stop in 13, tokenizer.eos_token_id:
        settings["sequence_bias"] = [[[stop], 99.0]]
        stock = model.generate(**settings, eos_token_id=[tokenizer.eos_token_id, 13])
        assert generate(model, **settings, stop_tokens=[13]).tolist() == stock.tolist()
        assert stock.shape[1] == inputs["input_ids"].shape[1] + 3


def test_keywords_override_presets_which_override_the_config():
    model, prompt = load(SMALL)[0], ids(464, 1468, 2156)
    config = transformers.GenerationConfig(do_sample=True, temperature=3.0, top_k=200)
    asked = {"output_logits": True, "return_dict_in_generate": True, "max_new_tokens": 12}
    ours = {"preset": ["llama.cpp", "story"], "top_p": 0.6, "seed": 2}
    output = generate(model, generation_config=config, **prompt, **asked, **ours)
    sampler = lk.Sampler(model.config.vocab_size, top_k=200, **ours)
    sampler.prompt(prompt["input_ids"])
    drawn = [sampler.sample(logits, accept=True) for logits in output.logits]
    assert drawn == output.sequences[0, 3:].tolist()


def test_a_bias_lifts_no_suppression():
    model, prompt = load(SMALL)[0], ids(464, 1468, 2156)
    output = generate(model, **prompt, suppress_tokens=[7], bias={7: 99, 8: 50}, max_new_tokens=1)
    assert output[0, -1] == 8


@pytest.mark.parametrize(
    ("value", "error"), [(torch.nan, lk.NanError), (-torch.inf, lk.EmptyError)]
)
def test_plain_greedy_decoding_refuses_a_broken_row(value, error):
    def break_the_third(input_ids, scores):
        return scores.fill_(value) if input_ids.shape[1] == 3 else scores

    with pytest.raises(error):
        generate(load(SMALL)[0], **ids(464), max_new_tokens=4, logits_processor=[break_the_third])
