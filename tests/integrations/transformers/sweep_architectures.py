"""A tiny model of each architecture that can generate gives transformers' own output with us."""

import contextlib
import warnings
from collections import defaultdict

import pytest
import torch
import transformers
from tiny import build, ids, listed, state
from transformers.models.auto import modeling_auto

import logitkit as lk
from logitkit.transformers import disable, enable

pytestmark = pytest.mark.filterwarnings("ignore")


def _names():
    """Every class whose name or place in the Auto mappings says that it generates."""
    ends = "ForCausalLM", "ForConditionalGeneration", "LMHeadModel", "ForGeneration"
    names = {name for name in dir(transformers) if name.endswith(ends) and "Auto" not in name}
    kinds = "CAUSAL_LM", "SEQ_2_SEQ", "TEXT_TO_TEXT", "MULTIMODAL_LM", "TEXT_TO_WAVE", "SPECTRO"
    for key, mapping in vars(modeling_auto).items():
        if key.endswith("_MAPPING_NAMES") and any(kind in key for kind in kinds):
            names |= {each for each in mapping.values() if isinstance(each, str)}
    return sorted(names)


def _inputs(model):
    """Text, then the usual shapes of speech and pictures."""
    config, text = model.config, ids(5, 9, 30)
    noise = torch.Generator().manual_seed(0)
    bins = getattr(config, "num_mel_bins", None) or getattr(config, "input_feat_per_channel", 80)
    side = getattr(getattr(config, "vision_config", config), "image_size", 32)
    side = side if isinstance(side, int) else 32
    picture = {"pixel_values": torch.randn(1, 3, side, side, generator=noise)}
    yield from (text, {"input_ids": text["input_ids"]}, picture | text, picture)
    yield {"input_values": torch.randn(1, 4000, generator=noise)}
    for shape in (bins, 3000), (64, bins), (64, 160), (64, 128):
        yield {"input_features": torch.randn(1, *shape, generator=noise)}
    yield {"input_ids": torch.full((getattr(config, "num_codebooks", 1), 1), 5)}
    queries = ids(*[300] * getattr(config, "num_query_tokens", 1), 5, 9)  # BLIP-2's picture
    yield picture | queries
    yield picture | queries | {"qformer_input_ids": text["input_ids"]}


def _run(model, torch_seed=0, **arguments):
    torch.manual_seed(torch_seed)
    return listed(model.generate(**arguments))


def _outcome(model, **arguments):
    try:
        return _run(model, **arguments)
    except Exception as error:
        return type(error)


def _brief(error):
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:70]}"


def _generating(name):
    """A model, and arguments with which transformers alone generates."""
    reasons = []
    for layers, derive in (2, False), (2, True), (6, False), (6, True):  # hybrids need more
        try:
            model = build(name, layers, derive)
        except Exception as error:
            reasons.append(f"no tiny model comes of its default config ({_brief(error)})")
            continue
        if not hasattr(model, "generate"):
            pytest.skip(f"{name}: it has no generate")
        for more in {}, {"bos_token_id": 1, "decoder_start_token_id": 1}, {"use_cache": False}:
            for inputs in _inputs(model):
                arguments = inputs | more | {"max_new_tokens": 4, "do_sample": False}
                try:
                    _run(model, **arguments)
                    return model, arguments
                except Exception as error:
                    reasons.append(f"transformers fails on generic inputs ({_brief(error)})")
    pytest.skip(f"{name}: {reasons[0]}")


@pytest.fixture(scope="module")
def lm_heads():
    """The architectures, by what became of their LM head."""
    return defaultdict(list)


@pytest.mark.parametrize("name", _names())
def test_an_architecture(name, monkeypatch, lm_heads):
    rows, take_rows = [], lk.Head.rows
    monkeypatch.setattr(lk.Head, "rows", lambda *given: rows.append(1) or take_rows(*given))
    model, plain = _generating(name)
    greedy = plain | {"repetition_penalty": 1.3, "no_repeat_ngram_size": 2}
    calls = plain, greedy, plain | {"num_beams": 2}, greedy | {"num_beams": 2}
    sampled = plain | {"do_sample": True, "temperature": 50.0, "top_k": 20}

    def outcomes():
        texts = {str(_outcome(model, torch_seed=seed, **sampled)) for seed in range(3)}
        return [_outcome(model, **each) for each in calls], len(texts) > 1

    stock, before = outcomes(), state(model)
    enable(model)
    assert outcomes() == stock
    with contextlib.suppress(lk.UnsupportedError):  # a setting of ours acts or raises
        assert _run(model, **plain, forced_tokens=[77, 78]) != stock[0][0]
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        rows.clear()
        assert _outcome(model, **greedy, head=True) == stock[0][1]
    reasons = [
        str(each.message).partition(": ")[2] for each in warned if "head=" in str(each.message)
    ]
    why = reasons[0] if reasons else "transformers runs it alone"
    lm_heads["skipped" if rows else f"not skipped: {why}"].append(name)
    disable(model)
    assert state(model) == before


def test_most_of_them_skipped_their_lm_head(lm_heads):
    for outcome, names in sorted(lm_heads.items(), key=lambda item: -len(item[1])):
        print(f"{len(names)} LM heads {outcome}", *([] if outcome == "skipped" else names))
    assert len(lm_heads["skipped"]) > sum(map(len, lm_heads.values())) / 2
