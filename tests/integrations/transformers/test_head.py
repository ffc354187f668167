"""The LM head is skipped in models as they load, and no token changes."""

import gc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers
from tiny import build, ids, state

import logitkit as lk
from logitkit.transformers import _lm_head, disable, enable, generate

pytestmark = pytest.mark.filterwarnings("error:head=True")

VOCAB = 2001
CHAT = {"do_sample": True, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8, "seed": 1}
SHORT = ids(5, 9, 300) | {"max_new_tokens": 12, "repetition_penalty": 1.3, "eos_token_id": 2000}


def tiny(name="LlamaForCausalLM", **config):
    model = build(name, **config)
    model.resize_token_embeddings(VOCAB, mean_resizing=False)
    model.get_output_embeddings().weight.data.normal_(0, 0.5)
    return model


@pytest.fixture
def seen(monkeypatch):
    """Each index that is built or opened, and how often the whole LM head is run after that."""
    noted = {"built": [], "opened": [], "products": 0}
    open_or_build, linear = lk.Head.open_or_build, torch.nn.functional.linear

    def noted_open(*arguments, **keywords):
        head = open_or_build(*arguments, **keywords)
        noted["built" if head.built else "opened"].append(weakref.ref(head))
        return head

    def noted_linear(hidden, weight, bias=None):
        is_a_step = len(weight) == VOCAB and hidden.ndim == 3 and len(hidden) < 16
        noted["products"] += is_a_step
        return linear(hidden, weight, bias)

    monkeypatch.setattr(lk.Head, "open_or_build", noted_open)
    monkeypatch.setattr(torch.nn.functional, "linear", noted_linear)
    return noted


def products(seen, model, **arguments):
    """How often a call runs the whole LM head. Skipping it must change no token."""
    if arguments.get("do_sample"):
        expected = generate(model, **arguments | {"head": False})
    else:
        stock = {key: value for key, value in arguments.items() if key != "head"}
        expected = type(model).generate(model, **stock)
    before = seen["products"]
    assert generate(model, **{"head": True} | arguments).tolist() == expected.tolist()
    return seen["products"] - before


def phi():
    """Its LM head has a bias. In transformers 5.0, PhiConfig has no default pad_token_id."""
    return tiny("PhiForCausalLM", pad_token_id=None)


def with_bias(model):
    bias = getattr(model, "final_logits_bias", None)
    (model.lm_head.bias if bias is None else bias).data.normal_()
    return model


MODELS = {
    "Llama": tiny,
    "a bias": lambda: with_bias(phi()),
    "a soft cap": lambda: tiny("Gemma2ForCausalLM", final_logit_softcapping=3.0),
    "a divisor": lambda: tiny("GraniteForCausalLM", logits_scaling=6.0),
    "a factor": lambda: tiny("CohereForCausalLM", logit_scale=0.3),
    "an encoder": lambda: tiny("T5ForConditionalGeneration", decoder_start_token_id=1),
    "pictures": lambda: tiny("LlavaForConditionalGeneration"),
    "a recurrent state": lambda: tiny("MambaForCausalLM"),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_a_model_never_runs_its_lm_head(seen, make, dtype):
    model = make().to(dtype)
    assert products(seen, model, **SHORT) == products(seen, model, **SHORT, **CHAT) == 0
    assert len(seen["built"]) == 1


def test_weights_of_another_size_than_their_layer_states_are_used_whole(seen):
    model = tiny()
    model.lm_head.out_features, model.lm_head.in_features = 320, 8
    assert products(seen, model, **SHORT) == products(seen, model, **SHORT, **CHAT) == 0


def test_a_bias_after_the_lm_head_and_speech_are_served(seen):
    assert products(seen, with_bias(tiny("BartForConditionalGeneration")), **SHORT) == 0
    speech = {"input_values": torch.randn(1, 4000), "max_new_tokens": 6}
    assert products(seen, tiny("MoonshineForConditionalGeneration"), **speech) == 0


CALLS = {
    "no cache": {"use_cache": False},
    "a batch": {"input_ids": torch.tensor([[0, 5], [7, 8]]), "attention_mask": None},
    "prompt look-up": ids(*[5, 9] * 4) | {"prompt_lookup_num_tokens": 3, "repetition_penalty": 0.2},
    "a prefix": {"prefix_allowed_tokens_fn": lambda _, so_far: [*range(len(so_far), 999, 99)]},
    "suppression": {"logits_processor": [transformers.SuppressTokensLogitsProcessor(range(999))]},
}


@pytest.mark.parametrize("sampled", [{}, CHAT], ids=["greedy", "chat"])
@pytest.mark.parametrize("arguments", CALLS.values(), ids=CALLS)
def test_a_call_never_runs_the_lm_head(seen, arguments, sampled):
    assert products(seen, tiny().bfloat16(), **SHORT | arguments | sampled) == 0


def test_an_assistants_target_never_runs_its_lm_head(seen):
    model, assistant, drafts = tiny(), tiny(), []
    assistant.lm_head.register_forward_hook(lambda *_: drafts.append(1))
    expected = generate(model, **SHORT, head=True).tolist()
    assert generate(model, **SHORT, head=True, assistant_model=assistant).tolist() == expected
    assert seen["products"] == len(drafts) > 0


def test_a_forced_token_outranks_a_mask(seen):
    asked = SHORT | {"prefix_allowed_tokens_fn": lambda *_: [7, 8], "forced_eos_token_id": 9}
    assert products(seen, tiny(), **asked) <= 1


def hooked(model):
    model.lm_head.register_forward_hook(lambda layer, inputs, logits: -logits)
    return model


def changed_in_place(model):
    def ban_through_a_view(module, inputs, output):
        output.logits[:, -1][:, :1000] = -9

    model.register_forward_hook(ban_through_a_view)
    return model


def compiled(model):
    model.compile(backend="eager")
    return model


def huge(model):
    model.lm_head.weight.data[7] = 1e20
    return model


@pytest.mark.parametrize(
    ("make", "arguments", "reason"),
    [
        (lambda: tiny("CohereForCausalLM", logit_scale=-1.0), {}, "more than scale"),
        (lambda: changed_in_place(tiny()), {}, "hooks"),
        (lambda: compiled(tiny()), {}, "compiled"),
        (tiny, {"compile_config": transformers.CompileConfig()}, "compiled"),
        (lambda: hooked(tiny()), {}, "hooks"),
        (lambda: huge(tiny()), {}, "1e12"),
        (tiny, {"logits_processor": [lambda _, scores: -scores]}, "processors"),
        (tiny, {"num_beams": 2}, "beam search"),
        (tiny, CHAT | {"top_k": 0, "min_p": None, "temperature": 1.0}, "these settings"),
        (tiny, {"input_ids": torch.arange(3, 20)[:, None], "attention_mask": None}, "17 rows"),
    ],
    ids=[
        "a negative scale",
        "a view",
        "compiled",
        "auto-compiled",
        "a hook",
        "a huge weight",
        "a processor",
        "beams",
        "top-p",
        "rows",
    ],
)
def test_where_it_cannot_be_skipped_only_head_true_says_why(seen, eager, make, arguments, reason):
    with pytest.warns(UserWarning, match=reason):
        products(seen, make(), **SHORT | arguments)
    products(seen, make(), **SHORT | arguments, head=None)
    assert not seen["built"]


# ---- When an index is built


@pytest.fixture
def eager(monkeypatch):
    """A tiny model's index then pays for itself in 30 tokens."""
    monkeypatch.setattr(_lm_head, "_LEAST_WEIGHTS", 0)
    monkeypatch.setattr(_lm_head, "_STEPS_TO_BUILD", 0)
    monkeypatch.setattr(_lm_head, "_MATMULS_TO_BUILD", 30)


def test_by_default_an_index_waits_until_it_has_paid_and_is_then_cached(seen, eager, cache):
    model = tiny()
    assert [products(seen, model, **SHORT, head=None) for _ in range(4)] == [12, 12, 5, 0]
    assert len(seen["built"]) == len([*cache.iterdir()]) == 1
    enable(again := tiny())
    before = seen["products"]
    again.generate(**SHORT)
    assert (seen["products"] - before, len(seen["built"]), len(seen["opened"])) == (0, 1, 1)
    assert products(seen, again, **SHORT, head=False) == 12


def test_by_default_a_small_lm_head_gets_no_index(seen, monkeypatch):
    monkeypatch.setattr(_lm_head, "_STEPS_TO_BUILD", 0)
    monkeypatch.setattr(_lm_head, "_MATMULS_TO_BUILD", 0)
    assert products(seen, tiny(), **SHORT, head=None) == 12


def test_a_cache_that_cannot_be_written_costs_only_time(seen, cache):
    cache.parent.write_text("a file, where the folder should be")
    assert products(seen, tiny(), **SHORT) == 0


def test_an_index_is_built_once_leaves_no_trace_and_dies_with_its_model(seen):
    model, passes = tiny(), []
    model.model.register_forward_hook(lambda *_: passes.append(1))
    before = state(model)
    with ThreadPoolExecutor(3) as threads:
        texts = threads.map(lambda _, m=model: generate(m, **SHORT, **CHAT, head=True), range(3))
        assert len({str(text.tolist()) for text in texts}) == 1
    assert (state(model), len(passes)) == (before, 3 * 12)
    (head,) = seen["built"]
    del model, texts
    gc.collect()
    assert head() is None


def test_what_a_forward_pass_notes_in_the_model_stays_there():
    model = tiny()
    model.register_forward_pre_hook(lambda module, *_: setattr(module, "noted", 7))
    generate(model, **SHORT, head=True)
    assert model.noted == 7


CHANGES = {
    "in place": lambda model, token: model.lm_head.weight.detach()[token].neg_(),
    "through data": lambda model, token: model.lm_head.weight.data[token].neg_(),
    "the bias": lambda model, token: model.lm_head.bias.data[token].sub_(9),
    "new data": lambda model, _: setattr(model.lm_head.weight, "data", -model.lm_head.weight.data),
    "resized": lambda model, _: model.resize_token_embeddings(400),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_changed_weights_get_a_new_index(seen, change, dtype):
    model = phi().to(dtype)
    before = generate(model, **SHORT, head=True)
    change(model, before[0, 3])
    assert model.generate(**SHORT).tolist() != before.tolist()
    assert products(seen, model, **SHORT) == 0
    assert len(seen["built"]) == 2


def test_a_write_of_the_same_weights_keeps_the_index_and_disable_frees_it(seen):
    model = tiny()
    for _ in range(4):
        assert products(seen, model, **SHORT) == 0
        model.load_state_dict(model.state_dict())
    disable(model)
    gc.collect()
    assert [head() for head in seen["built"] + seen["opened"]] == [None]


def test_weights_that_change_during_a_call_are_followed():
    def tokens(head):
        model = tiny()

        def change(input_ids, scores, **_):
            model.lm_head.weight.mul_(-1 if input_ids.shape[1] == 6 else 1)
            return torch.tensor([False])

        return generate(model, **SHORT, head=head, stopping_criteria=[change]).tolist()

    assert tokens(True) == tokens(False)


@pytest.mark.parametrize("head", [None, True])
def test_a_training_loop_neither_rebuilds_at_each_step_nor_fills_the_disk(seen, eager, cache, head):
    model = tiny()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*keep changing")
        for _ in range(6):
            products(seen, model, **SHORT, head=head)
            model(SHORT["input_ids"], labels=SHORT["input_ids"]).loss.backward()
            optimiser.step()
        assert len(seen["built"]) == (2 if head else 0)
        assert [products(seen, model, **SHORT, head=head) for _ in range(4)] == [12, 12, 5, 0]
    assert len([*cache.glob("*")]) == (2 if head else 0)
