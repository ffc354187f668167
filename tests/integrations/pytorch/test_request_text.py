"""A request's text, through real tokenizers."""

import numpy as np
import pytest
from transformers import AutoTokenizer

import logitkit as lk

STOP = "<|endoftext|>"


@pytest.fixture(scope="module", params=["transformers", "tokenizers"])
def tokenizer(request):
    found = AutoTokenizer.from_pretrained("openai-community/gpt2")
    return found if request.param == "transformers" else found.backend_tokenizer


def ids_of(tokenizer, text):
    found = tokenizer.encode(text)
    return getattr(found, "ids", found)


def test_a_bias_on_a_special_tokens_text_goes_to_its_pieces_and_a_tag_is_the_token(tokenizer):
    request = {"logit_bias": [[STOP, 2]], "reasoning_budget_end_tag": STOP}
    settings = lk.settings_from_request(request, "llama.cpp", tokenizer)
    assert settings["bias"] == {27: 2, 91: 4, 437: 2, 1659: 2, 5239: 2, 29: 2}
    assert settings["reasoning_end"] == ids_of(tokenizer, STOP) == [50256]


def test_a_spent_budget_finishes_the_character(tokenizer):
    request = {"temperature": 0, "reasoning_budget_tokens": 2}
    request |= {"reasoning_budget_start_tag": "(", "reasoning_budget_end_tag": ")"}
    sampler = lk.Sampler(50257, **lk.settings_from_request(request, "llama.cpp", tokenizer))
    sampler.prompt(ids_of(tokenizer, "("))
    rows = (np.float32(np.arange(50257) == token) for token in ids_of(tokenizer, "x語x"))
    assert tokenizer.decode([sampler.sample(row, accept=True) for row in rows]) == "x語)"
