"""No setting is lost: each one acts as it would without logitkit, or raises."""

import copy

import numpy as np
import pytest
import torch
import transformers
from tiny import VOCAB, ids, llama, pipeline

import logitkit as lk
from logitkit.transformers import disable, enable, generate, generate_arguments

VERSION = tuple(map(int, transformers.__version__.split(".")[:2]))
PROMPT = ids(5, 9, 30)
SHORT = PROMPT | {"max_new_tokens": 12}


@pytest.fixture
def model():
    return llama()


def tokens(run, *arguments, torch_seed=0, **keywords):
    torch.manual_seed(torch_seed)
    output = run(*arguments, **keywords)
    return output.tolist() if isinstance(output, torch.Tensor) else output


def same_as_stock(model, **arguments):
    stock = tokens(model.generate, **arguments)
    assert tokens(generate, model, **arguments) == stock
    return stock


def lean_to_even(input_ids, scores):
    return scores + 0.2 * (torch.arange(scores.shape[1]) % 2 == 0)


# ---- transformers' settings

PROCESSORS = {
    "penalty": {"repetition_penalty": 0.5},
    "n-grams": {"repetition_penalty": 0.5, "no_repeat_ngram_size": 2},
    "source": {"encoder_repetition_penalty": 3.0, "encoder_no_repeat_ngram_size": 2},
    "biases": {"sequence_bias": [[[7], 9.0], [[7, 8], 12.0]], "bad_words_ids": [[8, 7]]},
    "min_length": {"sequence_bias": [[[2], 9.0]], "min_length": 7},
    "min_new_tokens": {"sequence_bias": [[[2], 9.0]], "min_new_tokens": 5},
    "last token": {"forced_eos_token_id": 9},
    "last tokens": {"forced_eos_token_id": [9, 8], "repetition_penalty": 0.5},
    "decay": {"exponential_decay_length_penalty": (2, 9.0)},
    "suppressed": {"suppress_tokens": [*range(3, 200), 9999], "begin_suppress_tokens": [200]},
    "first token": ids(5) | {"forced_bos_token_id": 7, "begin_suppress_tokens": [*range(8, 300)]},
    "a caller's": {"repetition_penalty": 0.5, "logits_processor": [lean_to_even]},
    "a caller's cut": {"logits_processor": [transformers.TypicalLogitsWarper(0.1)]},
    "prefix": {"prefix_allowed_tokens_fn": lambda *_: [*range(9, 99)], "no_repeat_ngram_size": 1},
    "guidance": {"guidance_scale": 9.0, "repetition_penalty": 1.3},
    "watermark": {"watermarking_config": transformers.WatermarkingConfig(bias=5.0)},
    "invalid values": {"remove_invalid_values": True, "repetition_penalty": 0.5},
    "normalised": {"renormalize_logits": True, "repetition_penalty": 0.5},
}


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("settings", PROCESSORS.values(), ids=PROCESSORS)
def test_each_processor_gives_transformers_own_tokens(model, settings, beams):
    if beams > 1 and "encoder_repetition_penalty" in settings and VERSION < (5, 27):
        pytest.skip("this transformers penalises the first beam alone")
    plain = SHORT | {"num_beams": beams} | {key: settings[key] for key in settings.keys() & PROMPT}
    assert same_as_stock(model, **plain | settings) != tokens(model.generate, **plain)


@pytest.mark.parametrize(
    "cut",
    [
        *({"top_k": 5}, {"top_p": 0.5}, {"min_p": 0.5}, {"typical_p": 0.3}, {"top_h": 0.4}),
        *({"epsilon_cutoff": 0.01}, {"eta_cutoff": 0.5}, {"top_k": 9, "renormalize_logits": True}),
    ],
    ids=str,
)
def test_each_cut_leaves_transformers_own_scores(model, cut):
    asked = {"do_sample": True, "temperature": 0.1, "top_k": 0, "max_new_tokens": 1} | PROMPT | cut
    asked |= {"output_scores": True, "return_dict_in_generate": True}
    (stock,) = model.generate(**asked).scores
    assert stock.isinf().any()
    torch.testing.assert_close(generate(model, **asked).scores[0], stock, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [{"num_beams": 2}, {"watermarking_config": transformers.WatermarkingConfig()}],
    ids=["beams", "watermark"],
)
def test_where_transformers_draws_its_seed_gives_its_tokens_and_ours_act(model, settings):
    asked = SHORT | settings | {"do_sample": True}
    same_as_stock(model, **asked)
    first, again, other = (
        tokens(generate, model, **asked, seed=seed, torch_seed=index, allowed_ids=range(7, 99))
        for index, seed in enumerate([1, 1, 2])
    )
    assert first == again != other
    assert all(7 <= token < 99 for token in first[0][3:])


def test_sampled_beams_with_a_seed_neither_read_nor_move_torchs_generator(model):
    def draws_too(input_ids, scores):
        seen.append(torch.rand(()).item())
        return scores

    asked, seen = SHORT | {"num_beams": 2, "do_sample": True, "seed": 1}, []
    alone = tokens(generate, model, **asked)
    assert tokens(generate, model, **asked, logits_processor=[draws_too], torch_seed=7) == alone
    seen.append(torch.rand(()).item())
    torch.manual_seed(7)
    assert seen == [torch.rand(()).item() for _ in seen]


def test_beams_stop_as_transformers_own_do(model):
    def third(input_ids, scores, **_):
        return torch.full((len(input_ids),), input_ids.shape[1] >= 6)

    assert len(same_as_stock(model, **SHORT, num_beams=2, stopping_criteria=[third])[0]) == 6


@pytest.mark.skipif(VERSION < (5, 27), reason="this transformers has no way out of a dead end")
def test_a_constraint_by_prefix_outranks_the_forced_tokens_and_bans_before_it(model):
    mask = transformers.PrefixConstrainedLogitsProcessor(lambda *_: [5, 9], 1)
    for settings in {"forced_eos_token_id": 7}, {"sequence_bias": {(5,): -np.inf, (9,): -np.inf}}:
        assert set(same_as_stock(model, **SHORT, **settings, logits_processor=[mask])[0][3:]) <= {
            5,
            9,
        }


def test_a_sampler_takes_more_spellings_than_transformers(model):
    greedy = tokens(model.generate, **SHORT, repetition_penalty=2.0, sequence_bias=[[[7], 1.0]])
    spelt = {"repetition_penalty": 2, "sequence_bias": [((7,), 1)], "bad_words_ids": []}
    spelt |= {"no_repeat_ngram_size": np.int64(0), "min_p": torch.tensor(0.5)}
    sampled = {"do_sample": True, "temperature": 0, "top_k": -1, "top_h": 0, "num_beams": None}
    assert tokens(generate, model, **SHORT, **spelt, **sampled) == greedy


def test_sampled_beams_at_temperature_0_are_greedy_ones(model):
    asked = SHORT | {"num_beams": 2}
    assert tokens(generate, model, **asked, do_sample=True, preset="json") == tokens(
        model.generate, **asked
    )


def test_seeded_tokens_are_those_of_a_sampler_on_the_same_logits(model):
    settings = {"temperature": 0.9, "top_p": 0.9, "repetition_penalty": 1.2, "dry_multiplier": 0.8}
    asked = {"output_logits": True, "return_dict_in_generate": True, "num_return_sequences": 2}
    output = generate(model, **SHORT, **settings, **asked, do_sample=True, seed=4, min_length=99)
    for row, sequence in enumerate(output.sequences.tolist()):
        sampler = lk.Sampler(VOCAB, seed=4, stream=row, top_k=50, bias={2: -torch.inf}, **settings)
        sampler.prompt(sequence[:3])
        assert [sampler.sample(each[row], accept=True) for each in output.logits] == sequence[3:]


@pytest.mark.parametrize(
    "late",
    [
        *({"repetition_penalty": None}, {"repetition_penalty": 0.5}, {"min_length": 5}),
        *({"min_length": None, "min_new_tokens": 1}, {"logits_processor": [lean_to_even]}),
        {"generation_config": transformers.GenerationConfig(suppress_tokens=[9])},
    ],
    ids=lambda late: str([*late]),
)
def test_a_keyword_after_generate_arguments_holds_and_so_do_ours(model, late):
    early = SHORT | {"repetition_penalty": 0.1, "min_length": 12}
    stock = tokens(model.generate, **early | late, sequence_bias=[[[2], 9.0]])
    assert stock != tokens(model.generate, **early, sequence_bias=[[[2], 9.0]])
    arguments = generate_arguments(model, **early, bias={2: 9})
    assert tokens(model.generate, **arguments | late) == stock


def test_a_streamer_may_follow_generate_arguments(model):
    streamer = transformers.TextIteratorStreamer(pipeline(model).tokenizer, timeout=1)
    model.generate(**generate_arguments(model, **SHORT, allowed_ids=[7]), streamer=streamer)
    assert "".join(streamer).split()[3:] == ["w7"] * 12


def test_token_healing_mends_the_prompt_without_our_settings(model):
    asked = SHORT | {"token_healing": True, "tokenizer": pipeline(model).tokenizer}
    stock = same_as_stock(model, **asked)
    enable(model, token_healing=True, allowed_ids=[7])
    assert model.generate(**asked).tolist() == [stock[0][:-12] + [7] * 12]


# ---- Ours


def test_a_row_ends_at_the_last_copy_of_a_loop(model):
    assert generate(model, **SHORT, bias={6: 100}, loop_count=3)[0, 3:].tolist() == [6] * 3
    rows = {"inputs": torch.tensor([[5], [9]]), "max_new_tokens": 6, "pad_token_id": 0}
    loops = {"sequence_bias": {(5, 6): 99, (6, 6): 99}, "presence_penalty": 9}
    first, second = generate(model, **rows, **loops, loop_count=3).tolist()
    assert first == [5, 6, 6, 6, 0, 0, 0]
    assert 0 not in second


def test_last_tokens_end_at_the_calls_length(model):
    assert generate(model, **SHORT, last_tokens=[7, 8])[0, -2:].tolist() == [7, 8]


def test_a_setting_of_ours_in_a_config_acts(model):
    expected = generate(model, **SHORT, presence_penalty=-9).tolist()
    assert expected != model.generate(**SHORT).tolist()
    config = transformers.GenerationConfig(presence_penalty=-9, max_new_tokens=12)
    assert generate(model, **PROMPT, generation_config=config).tolist() == expected
    assert "logitkit" not in vars(config)
    model.generation_config.presence_penalty = -9
    assert generate(model, **SHORT).tolist() == expected


def test_a_setting_that_changes_one_of_transformers_reaches_it_past_another_processor(model):
    asked = SHORT | {"repetition_penalty": 0.1, "logits_processor": [lambda _, scores: scores]}
    plain = model.generate(**SHORT).tolist()
    assert generate(model, **asked, penalty_window=0).tolist() == plain
    assert generate(model, **asked).tolist() != plain


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"xtc_probability": 0.5}, {"num_beams": 2, "do_sample": True}),
        ({"stages": [lk.Stage("mine", print)]}, {"num_beams": 2}),
        ({"loop_count": 3}, {"num_beams": 2}),
        ({"loop_count": 3}, {"prompt_lookup_num_tokens": 2}),
        ({"bias": {9: 1}}, {"cache_implementation": "paged"}),
        (
            {"bias": {9: 1}},
            {"custom_generate": lambda _, ids, **k: k["logits_processor"](ids, ids)},
        ),
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_setting_of_ours_that_cannot_act_raises(model, ours, theirs):
    with pytest.raises(lk.UnsupportedError, match=f"set {next(iter(ours))}=None"):
        model.generate(**generate_arguments(model, **SHORT, **ours), **theirs)


def test_a_generate_that_ignores_its_keywords_cannot_lose_ours(model):
    model.generate = lambda **_: "its own"
    assert generate(model) == "its own"
    with pytest.raises(lk.UnsupportedError, match="bias"):
        generate(model, bias={9: 1})


def test_continuous_batching_cannot_lose_the_settings_of_enable(model):
    enable(model, bias={9: 100.0})
    with pytest.raises(lk.UnsupportedError, match="ignore bias"):
        model.generate_batch([[5, 9]])


@pytest.mark.parametrize("drafts", ["look-up", "assistant"])
def test_speculative_decoding_changes_no_token(model, drafts):
    source = {"prompt_lookup_num_tokens": 3}
    if drafts == "assistant":
        enable(assistant := llama(), allowed_ids=[3])
        source = {"assistant_model": assistant}
    for settings in {}, {"do_sample": True, "seed": 1, "top_k": 3, "presence_penalty": -0.2}:
        settings |= SHORT | {"repetition_penalty": 0.9}
        expected = generate(model, **settings).tolist()[0]
        assert generate(model, **settings, **source).tolist()[0][: len(expected)] == expected


# ---- Precedence


def test_enable_beats_the_models_config_and_keeps_an_edit_of_it(model):
    asked = SHORT | {"seed": 1}
    expected = generate(model, **asked, do_sample=True, top_k=50, top_p=0.5).tolist()
    enable(model, do_sample=True, top_k=50)
    model.generation_config.top_k, model.generation_config.top_p = 1, 0.5
    assert model.generate(**asked).tolist() == expected
    disable(model)
    assert model.generation_config.top_k == 1


def test_a_calls_config_or_preset_beats_enable(model):
    asked = SHORT | {"do_sample": True, "seed": 1}
    greedy, drawn = model.generate(**SHORT).tolist(), generate(model, **asked).tolist()
    assert greedy != drawn
    enable(model, preset="json")  # whose temperature is 0
    config = transformers.GenerationConfig(temperature=1.0)
    assert model.generate(**asked, generation_config=config).tolist() == drawn
    enable(model, temperature=1.0, presence_penalty=-9)
    assert model.generate(**asked, preset="json").tolist() == greedy
    enable(model, max_new_tokens=9, allowed_ids=[7])
    assert model.generate(**PROMPT, max_new_tokens=2).tolist() == [[5, 9, 30, 7, 7]]
    assert generate(model, **PROMPT, forced_tokens=[8])[0, 3:].tolist() == [8] + [7] * 8


def test_enable_refuses_a_bad_setting_at_once_and_keeps_the_former_ones(model):
    enable(model, allowed_ids=[7])
    with pytest.raises(TypeError, match="did you mean 'top_p'"):
        enable(model, top_pp=0.9)
    for bad in {"top_p": -3}, {"preset": "none such"}, {"bias": {9999: 1}}, {"seed": -1}:
        with pytest.raises(lk.ArgumentError):
            enable(model, **bad)
    assert model.generate(**SHORT)[0, -1] == 7


# ---- Pipelines

IN_A_PIPELINE = [
    {"do_sample": False},
    {"temperature": 0.05},
    {"temperature": None},
    {"top_k": 2},
    {"do_sample": False, "num_beams": 2},
    {"preset": "json"},
    {"preset": "story"},
]


@pytest.mark.parametrize("target", ["the pipeline", "its model", "a model before its pipeline"])
@pytest.mark.parametrize("settings", IN_A_PIPELINE, ids=str)
def test_enable_beats_a_pipelines_defaults(model, settings, target):
    model.lm_head.weight.data *= 10  # or every temperature would give much the same tokens
    settings = settings | {"seed": 3, "max_length": 40}
    its_defaults = {"do_sample": True, "temperature": 0.7}
    flat = its_defaults | settings
    if "preset" in settings:
        del flat["temperature"]
    expected = generate(model, **PROMPT, **flat)[0].tolist()
    assert expected != generate(model, **PROMPT, **its_defaults, seed=3, max_length=40)[0].tolist()
    pipe = pipeline(model)
    enable(pipe if target == "the pipeline" else model, **settings)
    pipe = pipeline(model) if target == "a model before its pipeline" else pipe
    assert pipe("w5 w9 w30", return_tensors=True)[0]["generated_token_ids"] == expected


def test_a_pipelines_call_beats_enable(model):
    pipe = pipeline(model)
    greedy = pipe("w5", do_sample=False, max_new_tokens=9)
    beams = tokens(pipe, "w5", num_beams=2, max_new_tokens=9)
    enable(pipe, do_sample=True, temperature=5.0, max_new_tokens=3)
    assert pipe("w5", do_sample=False, max_new_tokens=9) == greedy
    assert pipe("w5", preset="json", max_new_tokens=9) == greedy
    assert tokens(pipe, "w5", num_beams=2, temperature=0.7, max_new_tokens=9) == beams


@pytest.mark.parametrize("when", ["built", "called"])
def test_a_pipelines_prefix_does_not_count_in_the_lengths_of_enable(model, when):
    def length(enabled, called):
        prefix = {"prefix": "w7 w8 w9 "}
        pipe = pipeline(model, **(prefix if when == "built" else {}))
        enable(pipe, do_sample=False, **enabled)
        output = pipe("w5", return_tensors=True, **called, **(prefix if when == "called" else {}))
        return len(output[0]["generated_token_ids"])

    assert length({"max_length": 9}, {}) == 3 + 9
    eager_to_stop = {"bias": {2: 100}, "eos_token_id": 2, "max_length": 20}
    assert length(eager_to_stop | {"min_length": 6}, {}) == 3 + 6 + 1
    assert length({"max_length": 9}, {"max_new_tokens": 2}) == 3 + 1 + 2


def test_a_pipelines_own_code_and_other_models_keep_their_keywords(model):
    other, pipe, seen = llama(), pipeline(model), []
    enable(other, max_new_tokens=2)
    enable(pipe, max_new_tokens=9, bias={9: 100})

    def forward(inputs, **_):
        seen.append(model.generate(**PROMPT, max_new_tokens=1, bias={10: 100})[0, 3:].tolist())
        seen.append(len(other.generate(**PROMPT)[0, 3:]))

    pipe._forward = forward
    pipe.forward({}, max_new_tokens=5)
    assert seen == [[10], 2]


@pytest.mark.skipif(VERSION < (5, 20), reason="this pipeline mixes them with its defaults")
def test_what_a_pipeline_was_built_with_beats_enable(model):
    pipe = pipeline(model, max_new_tokens=3, do_sample=True)
    enable(pipe, max_new_tokens=9, do_sample=False, allowed_ids=range(7, 99))
    texts = {str(tokens(pipe, "w5", return_tensors=True, torch_seed=seed)) for seed in range(2)}
    assert len(texts) == 2
    assert len(pipe("w5", return_tensors=True)[0]["generated_token_ids"]) == 4


def test_under_generate_arguments_a_pipeline_samples_as_its_model_does(model):
    def through_a_pipeline(**settings):
        arguments = generate_arguments(model, max_new_tokens=12, **settings)
        output = pipeline(model)("w5 w9 w30", return_tensors=True, **arguments)
        return [output[0]["generated_token_ids"]]

    assert through_a_pipeline() == model.generate(**SHORT).tolist()
    sampled = {"do_sample": True, "seed": 1}
    assert through_a_pipeline(**sampled) == generate(model, **SHORT, **sampled).tolist()
    model.generation_config = copy.copy(model.generation_config)
    model.generation_config.update(do_sample=True, temperature=0.05)
    assert through_a_pipeline(seed=1) == generate(model, **SHORT, seed=1).tolist()
