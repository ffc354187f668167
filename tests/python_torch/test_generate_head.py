import copy
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers
from test_generate import GPT2, PROMPTS, SMALL, T5, ids, load

import logitkit as lk
from logitkit.transformers import generate, generate_arguments

pytestmark = pytest.mark.filterwarnings("error:head=True")

CHAT = {"do_sample": True, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8, "seed": 1}
SHORT = ids(5, 9, 300) | {"max_new_tokens": 12, "repetition_penalty": 1.3}


def tiny(family="Llama", **config):
    """A model with random weights, for what only the architecture decides."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 2001, "hidden_size": 64, "intermediate_size": 64, "head_dim": 32}
    sizes |= {"ffn_dim": 64} if family == "OPT" else {}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}
    special = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    config = getattr(transformers, f"{family}Config")(**sizes, **special, **config)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@pytest.fixture
def calls(monkeypatch):
    """Lists each index that is built, and each row that is taken from a head."""
    seen = {"built": [], "rows": []}
    build, row = lk.Head.open_or_build, lk.Head.row

    def noted_build(*arguments, **keywords):
        seen["built"].append(weakref.ref(head := build(*arguments, **keywords)))
        return head

    def noted_row(head, hidden):
        seen["rows"].append(row(head, hidden))
        return seen["rows"][-1]

    monkeypatch.setattr(lk.Head, "open_or_build", noted_build)
    monkeypatch.setattr(lk.Head, "row", noted_row)
    return seen


def assert_stocks_text(model, **arguments):
    stock = model.generate(**arguments).tolist()
    assert generate(model, **arguments, head=True).tolist() == stock
    return stock


@pytest.mark.parametrize("name", [SMALL, GPT2, T5])
def test_text_is_the_same_with_the_head_which_scores_few_tokens(calls, name):
    model, _, inputs = load(name)
    inputs = inputs | {"max_new_tokens": 24}
    for greedy in {}, {"repetition_penalty": 1.3, "no_repeat_ngram_size": 2, "min_new_tokens": 20}:
        assert_stocks_text(model, **inputs, **greedy)
    for sampled in CHAT, CHAT | {"preset": "llama.cpp", "dry_multiplier": 0.8, "bias": {13: 2}}:
        expected = generate(model, **inputs, **sampled).tolist()
        assert generate(model, **inputs, **sampled, head=True).tolist() == expected
    assert len(calls["built"]) <= 1
    assert len(calls["rows"]) > 200
    shares = [row.scored / len(row) for row in calls["rows"]]
    assert 0 < sum(shares) / len(shares) < 0.1


def test_a_pipeline_takes_the_head(calls):
    model, tokenizer, _ = load(SMALL)
    pipeline = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer)
    ours = pipeline(PROMPTS, **generate_arguments(model, max_new_tokens=5, head=True))
    assert ours == pipeline(PROMPTS, max_new_tokens=5, do_sample=False)
    assert len(calls["rows"]) == 15


@pytest.mark.parametrize("family", ["Llama", "OPT", "Mamba"])
def test_the_dense_product_is_not_computed(monkeypatch, family):
    model, widths = tiny(family), []
    generate(model, **SHORT, head=True)
    linear = torch.nn.functional.linear
    monkeypatch.setattr(
        torch.nn.functional, "linear", lambda x, w, b: widths.append(len(w)) or linear(x, w, b)
    )
    generate(model, **SHORT, head=True)
    assert 0 < max(widths) < 2001


@pytest.mark.parametrize(
    "arguments", [{"use_cache": False}, {"cache_implementation": "static"}], ids=str
)
def test_any_cache_and_a_bias_in_the_head_give_stocks_text(calls, arguments):
    model = tiny("Phi")
    torch.nn.init.normal_(model.lm_head.bias, std=0.1)
    assert_stocks_text(model, **SHORT, **arguments)
    assert len(calls["rows"]) == 12


def test_the_index_is_built_once_and_dies_with_its_model(calls):
    model = tiny()
    state = torch.get_rng_state()
    with ThreadPoolExecutor(3) as threads:
        texts = threads.map(lambda _, m=model: generate(m, **SHORT, **CHAT, head=True), range(3))
        assert [text.tolist() for text in texts] == [generate(model, **SHORT, **CHAT).tolist()] * 3
    assert torch.equal(state, torch.get_rng_state())
    (head,) = calls["built"]
    del model, texts
    calls["rows"].clear()
    gc.collect()
    assert head() is None


CHANGES = {
    "in place": lambda model, token: model.lm_head.weight.detach()[token].neg_(),
    "through data": lambda model, token: model.lm_head.weight.data[token].neg_(),
    "the bias": lambda model, token: model.lm_head.bias.data[token].sub_(9),
    "new data": lambda model, _: setattr(model.lm_head.weight, "data", torch.randn(2001, 64)),
    "a new layer": lambda model, _: model.set_output_embeddings(torch.nn.Linear(64, 2001)),
    "resized": lambda model, _: model.resize_token_embeddings(400),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_changed_weights_get_a_new_index(calls, change):
    model = tiny("Phi")
    before = assert_stocks_text(model, **SHORT)
    change(model, before[0][3])
    assert assert_stocks_text(model, **SHORT) != before
    assert len(calls["built"]) == 2


def test_weights_that_have_moved_are_followed():
    model = tiny()
    before = assert_stocks_text(model, **SHORT)
    assert assert_stocks_text(model.share_memory(), **SHORT) == before


def test_the_model_is_as_it_was_during_a_call_and_after_an_exception():
    model = tiny()
    logits = model(SHORT["input_ids"]).logits
    before = list(model.modules()), set(vars(model)), copy.deepcopy(model.generation_config)

    def check():
        assert (list(model.modules()), set(vars(model)), model.generation_config) == before
        now = model(SHORT["input_ids"]).logits
        assert type(now) is torch.Tensor
        assert torch.equal(now, logits)

    def interrupt(*_, **__):
        check()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        generate(model, **SHORT, head=True, stopping_criteria=[interrupt])
    check()


def hooked(model):
    model.lm_head.register_forward_hook(lambda layer, inputs, logits: -logits)
    return model


def broken(model):
    model.lm_head.weight.data[7] = 1e20
    return model


@pytest.mark.parametrize(
    ("make", "arguments", "reason"),
    [
        (lambda: tiny("Gemma2", final_logit_softcapping=0.1), {}, "after its head"),
        (lambda: tiny("Cohere", logit_scale=-1.0), {}, "after its head"),
        (lambda: tiny().bfloat16(), {}, "float32"),
        (lambda: hooked(tiny()), {}, "hooks"),
        (lambda: broken(tiny()), {}, "1e12"),
        (tiny, {"prefix_allowed_tokens_fn": lambda *_: [7, 8, 9]}, "processors"),
        (tiny, {"input_ids": torch.arange(3, 68)[:, None], "attention_mask": None}, "65 rows"),
    ],
    ids=["soft cap", "scale", "bfloat16", "hook", "huge weight", "processor", "batch"],
)
def test_where_the_head_cannot_serve_the_dense_product_does(calls, make, arguments, reason):
    with pytest.warns(UserWarning, match=reason):
        assert_stocks_text(make(), **SHORT | arguments)
    assert calls == {"built": [], "rows": []}


def test_output_logits_are_stocks():
    model, asked = tiny(), {"output_logits": True, "return_dict_in_generate": True}
    with pytest.warns(UserWarning, match="output_logits"):
        ours = generate(model, **SHORT, **asked, head=True).logits
    assert torch.equal(torch.cat(ours), torch.cat(model.generate(**SHORT, **asked).logits))


def test_what_a_model_starts_to_do_to_its_logits_later_is_followed():
    model = tiny("Gemma3Text", final_logit_softcapping=None)
    before = assert_stocks_text(model, **SHORT)

    def ban_through_a_view(module, inputs, output):
        output.logits[:, -1][:, before[0][3]] = -9

    with model.register_forward_hook(ban_through_a_view):
        assert assert_stocks_text(model, **SHORT) != before
    model.config.final_logit_softcapping = 1e-4
    assert assert_stocks_text(model, **SHORT) != before


def test_settings_that_need_whole_rows_get_the_dense_product(calls):
    model = tiny()
    nucleus, wide = ({"do_sample": True, "seed": 1, "top_k": k, "top_p": 0.9} for k in (0, 2000))
    for settings in nucleus, wide:
        with pytest.warns(UserWarning, match="these settings"):
            ours = generate(model, **SHORT, **settings, head=True)
        assert ours.tolist() == generate(model, **SHORT, **settings).tolist()
    assert not calls["built"]


@pytest.mark.parametrize("head", [False, True])
@pytest.mark.parametrize("kind", ["stages", "dense_bias"])
def test_a_stage_or_a_dense_bias_does_what_a_processor_would(kind, head):
    model, _, inputs = load(SMALL)
    inputs = inputs | {"max_new_tokens": 6}
    bias = 8 * torch.rand(model.config.vocab_size, generator=torch.Generator().manual_seed(0))
    stage = lk.Stage("noise", lambda each: each.logits + bias.numpy()[each.ids], top_k=300)
    ours = generate(model, **inputs, **{kind: stage if kind == "stages" else bias}, head=head)
    stock = model.generate(**inputs, logits_processor=[lambda _, scores: scores + bias])
    assert ours.tolist() == stock.tolist() != model.generate(**inputs).tolist()
