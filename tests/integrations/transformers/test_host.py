"""We leave transformers and its models as we found them, and survive what we do not know."""

import copy
import gc
import pickle
import subprocess
import sys
import warnings

import pytest
import torch
import transformers
from tiny import build, ids, llama, state

import logitkit as lk
from logitkit.transformers import _compat, disable, enable, generate

SHORT = ids(5, 9, 30) | {"max_new_tokens": 6}
BIASED = [[5, 9, 30] + [9] * 6]


def saved(model, folder):
    model.save_pretrained(folder)
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize(
    "settings", [{"do_sample": False}, {"do_sample": True, "top_k": 5, "head": True}], ids=str
)
def test_a_models_config_attributes_and_saved_files_stay_the_same(tmp_path, settings):
    model = llama()
    model.generation_config.update(do_sample=True, temperature=0.6)
    files, before = saved(model, tmp_path / "before"), state(model)
    enable(model, **settings, bias={9: 1})
    model.generate(**SHORT)
    assert saved(model, tmp_path / "enabled") == files
    disable(model)
    disable(model)
    assert saved(model, tmp_path / "after") == files
    assert state(model) == before


def test_transformers_classes_are_as_they_were_once_no_model_is_enabled():
    classes = transformers.GenerationMixin, transformers.GenerationConfig, transformers.Pipeline
    gc.collect()
    model, before = llama(), [dict(vars(each)) for each in classes]
    assert "logitkit" not in before[1]
    stock = model.generate(**SHORT, do_sample=False).tolist()
    enable(other := llama(), bias={9: 100})
    assert other.generate(**SHORT).tolist() == BIASED
    assert model.generate(**SHORT).tolist() == stock
    disable(other)
    gc.collect()
    assert [dict(vars(each)) for each in classes] == before


def test_a_copy_of_an_enabled_model_is_enabled_also_in_another_process():
    model = llama()
    enable(model, bias={9: 100})
    twin, data = copy.deepcopy(model), pickle.dumps((model, SHORT))
    disable(model)
    assert twin.generate(**SHORT).tolist() == BIASED != model.generate(**SHORT).tolist()
    program = (
        "import pickle, sys; m, k = pickle.load(sys.stdin.buffer); print(m.generate(**k).tolist())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], input=data) == b"%r\n" % BIASED


@pytest.mark.parametrize("first", ["enable", "compile"])
def test_torch_compile_works_in_either_order(first):
    model = llama()
    stock, before = model.generate(**SHORT).tolist(), state(model)
    if first == "enable":
        enable(model, bias={9: 100})
    compiled = torch.compile(model, backend="eager")
    if first == "compile":
        enable(compiled, bias={9: 100})
    assert compiled.generate(**SHORT).tolist() == BIASED
    disable(compiled)
    assert compiled.generate(**SHORT).tolist() == stock
    assert generate(compiled, **SHORT, bias={9: 100}).tolist() == BIASED
    assert state(model)[:2] == before[:2]


def test_the_settings_of_a_peft_model_outlive_merging():
    import peft

    model = peft.get_peft_model(llama(), peft.LoraConfig(task_type="CAUSAL_LM"))
    assert generate(model, **SHORT, bias={9: 100.0}).tolist() == BIASED
    enable(model, bias={9: 100.0})
    assert model.generate(**SHORT).tolist() == BIASED
    assert model.merge_and_unload().generate(**SHORT).tolist() == BIASED


def test_building_an_index_leaves_nothing_in_the_model():
    def two_calls_on_one_cache(**ours):
        model = build("Qwen3_5ForConditionalGeneration", layers=4)
        first = generate(model, **SHORT, return_dict_in_generate=True, **ours)
        name = "cache" if "cache" in first else "past_key_values"
        more = ids(*first.sequences[0].tolist(), 7) | {name: first[name], "max_new_tokens": 4}
        return generate(model, **more, **ours).tolist()

    with warnings.catch_warnings():
        warnings.filterwarnings("error", "head=True")
        assert two_calls_on_one_cache(head=True) == two_calls_on_one_cache()


@pytest.fixture
def no_warning_yet():
    gc.collect()
    _compat.warn_once.cache_clear()


@pytest.mark.parametrize("change", ["missing", "changed"])
def test_if_a_private_method_changes_transformers_runs_alone(monkeypatch, no_warning_yet, change):
    mixin, model = transformers.GenerationMixin, llama()
    if change == "missing":
        monkeypatch.delattr(mixin, "_beam_search")
    else:
        sample = mixin._sample
        monkeypatch.setattr(mixin, "_sample", lambda self, tokens, **k: sample(self, tokens, **k))

    def sampled():
        torch.manual_seed(0)
        return model.generate(**SHORT, do_sample=True, top_k=3).tolist()

    stock = sampled()
    with pytest.warns(UserWarning, match="does not know this version") as warned:
        enable(model, top_k=9)
        assert sampled() == sampled() == stock
    assert len(warned) == 1
    with pytest.raises(lk.UnsupportedError, match="bias with this version"):
        model.generate(**SHORT, bias={9: 1})


def test_a_processor_with_a_new_option_runs_as_it_is(monkeypatch, no_warning_yet):
    kind = transformers.RepetitionPenaltyLogitsProcessor
    monkeypatch.setattr(kind, "__init__", lambda it, *_, **__: vars(it).update(penalty=2.0, only=9))
    monkeypatch.setattr(
        kind, "__call__", lambda it, _, scores: scores.index_fill(1, torch.tensor(it.only), 99)
    )
    with pytest.warns(UserWarning, match=kind.__name__):
        assert generate(llama(), **SHORT, repetition_penalty=2.0).tolist() == BIASED
