import copy
import weakref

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
    build, rows = lk.Head.open_or_build, lk.Head.rows

    def noted_build(*arguments, **keywords):
        seen["built"].append(weakref.ref(head := build(*arguments, **keywords)))
        return head

    def noted_rows(head, states):
        seen["rows"] += (taken := rows(head, states))
        return taken

    monkeypatch.setattr(lk.Head, "open_or_build", noted_build)
    monkeypatch.setattr(lk.Head, "rows", noted_rows)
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
        expected = generate(model, **inputs, **sampled, head=False).tolist()
        assert generate(model, **inputs, **sampled, head=True).tolist() == expected
    assert len(calls["built"]) <= 1
    assert len(calls["rows"]) > 200
    shares = [row.scored / len(row) for row in calls["rows"]]
    assert 0 < sum(shares) / len(shares) < 0.1


@pytest.mark.parametrize("size", ["135M", "360M"])
def test_greedy_text_in_bfloat16_is_transformers_own_but_for_ties(calls, size):
    name = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    forms = "Write a long story about", "Write an essay on", "Write Python code for", "Explica"
    subjects = "a lighthouse", "tides", "chess", "bread"
    chats = [[{"role": "user", "content": f"{a} {b}."}] for a in forms for b in subjects]
    asked = {"add_generation_prompt": True, "padding": True, "return_tensors": "pt"}
    inputs = dict(tokenizer.apply_chat_template(chats, **asked))
    inputs |= {"min_new_tokens": 160, "max_new_tokens": 160}
    stock = model.generate(**inputs, output_scores=True, return_dict_in_generate=True)
    ours, theirs = generate(model, **inputs, head=True)[:, -160:], stock.sequences[:, -160:]
    assert model.dtype is torch.bfloat16
    assert len(calls["rows"]) == 16 * 160
    compared = 0
    for row, differs in enumerate(ours != theirs):
        compared += (step := int(differs.int().argmax()) if differs.any() else 160)
        if differs.any():
            pair = stock.scores[step][row, [theirs[row, step], ours[row, step]]].bfloat16()
            assert torch.nextafter(pair[1], pair[0]) == pair[0]
    print(f"{size}: {compared} of {16 * 160} tokens are equal before any tie")
    assert compared > 2000


def test_xgrammars_processor_is_served_as_a_mask(calls):
    import xgrammar.contrib.hf

    model, tokenizer, _ = load(SMALL)
    info = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=model.config.vocab_size)
    grammar = xgrammar.GrammarCompiler(info).compile_regex("( [a-z]+){9}[.]")

    def arguments():
        mask = xgrammar.contrib.hf.LogitsProcessor(grammar)
        settings = {"max_new_tokens": 12, "repetition_penalty": 1.3, "no_repeat_ngram_size": 2}
        return ids(464, 1468) | settings | {"logits_processor": [mask]}

    stock = model.generate(**arguments()).tolist()
    assert generate(model, **arguments(), head=True).tolist() == stock
    assert len(calls["rows"]) == len(stock[0]) - 2


def test_a_pipeline_takes_the_head(calls):
    model, tokenizer, _ = load(SMALL)
    pipeline = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer)
    ours = pipeline(PROMPTS, **generate_arguments(model, max_new_tokens=5, head=True))
    assert ours == pipeline(PROMPTS, max_new_tokens=5, do_sample=False)
    assert len(calls["rows"]) == 15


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

    with model.register_forward_hook(ban_through_a_view), pytest.warns(match="hooks"):
        assert assert_stocks_text(model, **SHORT) != before
    model.config.final_logit_softcapping = 1e-4
    assert assert_stocks_text(model, **SHORT) != before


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
