"""logitkit.llama_cpp, held against the real package's own sampling on a real model."""

import collections
import gc
import json
import os
import weakref

import llama_cpp
import numpy as np
import pytest

import logitkit
from logitkit.llama_cpp import disable, enable

PROMPT = "The cat sat on the mat. The cat sat on the mat. The cat"
WORDS = 'root ::= (" " ("red" | "green" | "blue" | "sat"))+ "."'


def load(**options):
    return llama_cpp.Llama(
        os.environ["MODEL"], n_ctx=256, n_threads=1, n_threads_batch=1, verbose=False, **options
    )


@pytest.fixture(scope="module")
def llm():
    return load()


def both(llm, call):
    """Stock's result, and ours. Each starts from an empty cache, so that their logits are equal."""
    results = []
    for switch, module in (disable, "llama_cpp._internals"), (enable, "logitkit.llama_cpp"):
        switch(llm)
        llm.reset()
        results.append(call())
        assert type(llm._sampler).__module__ == module
    return results


def text(llm, **options):
    return llm(PROMPT, **{"max_tokens": 20, **options})["choices"][0]["text"]


def ban_the_best_at_even_lengths(ids, logits):
    if len(ids) % 2 == 0:
        logits[logits.argmax()] = -np.inf
    return logits


@pytest.mark.parametrize(
    "options",
    [
        {"repeat_penalty": 1.5},
        {"frequency_penalty": 1.5, "presence_penalty": 1.0},
        {"logit_bias": {2767: 30.0}},
        {"logits_processor": llama_cpp.LogitsProcessorList([ban_the_best_at_even_lengths])},
        {"grammar": llama_cpp.LlamaGrammar.from_string(WORDS), "repeat_penalty": 1.5},
    ],
    ids=" ".join,
)
def test_greedy_text_is_stocks(llm, options):
    stock, ours = both(llm, lambda: text(llm, temperature=0, **options))
    assert ours == stock != text(llm, temperature=0)


def test_greedy_text_ignores_every_cut(llm):
    prompt, cuts = "Once upon a time", {"typical_p": 0.5, "top_k": 3, "top_p": 0.1, "min_p": 0.9}
    greedy = llm(prompt, temperature=0, max_tokens=40)["choices"]
    for options in {"typical_p": 0.5}, {"typical_p": 0.01}, cuts, {"mirostat_mode": 2}:
        stock, ours = both(llm, lambda o=options: llm(prompt, temperature=0, max_tokens=40, **o))
        assert ours["choices"] == stock["choices"] == greedy


def test_the_penalties_have_llamas_window(llm, monkeypatch):
    texts = set()
    for window in 0, 2, 64:
        monkeypatch.setattr(llm, "last_n_tokens_size", window)
        stock, ours = both(llm, lambda: text(llm, temperature=0, presence_penalty=-8))
        assert ours == stock
        texts.add(ours)
    assert len(texts) > 1


def test_a_streamed_chat_under_a_schema_is_stocks(llm):
    schema = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}

    def chat():
        chunks = llm.create_chat_completion(
            [{"role": "user", "content": "Ada is 36. How old is she?"}],
            response_format={"type": "json_object", "schema": schema},
            temperature=0,
            max_tokens=24,
            stream=True,
        )
        return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)

    stock, ours = both(llm, chat)
    assert ours == stock and "age" in json.loads(ours)


def test_prompt_lookup_and_logprobs_are_stocks():
    llm = load(
        logits_all=True, draft_model=llama_cpp.llama_speculative.LlamaPromptLookupDecoding(2, 3)
    )
    stock, ours = both(llm, lambda: llm(PROMPT, temperature=0, max_tokens=12, logprobs=2))
    assert ours["choices"] == stock["choices"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 3, "top_k": 4, "top_p": 1, "min_p": 0},
        {"temperature": 2, "top_k": 0, "top_p": 0.6, "min_p": 0},
        {"temperature": 2, "typical_p": 0.3, "min_p": 0},
        {"temperature": -1, "top_k": 1},
        {"temperature": 0.1, "top_k": 1, "mirostat_mode": 2, "mirostat_tau": 3.5},
        {"top_k": 2, "grammar": llama_cpp.LlamaGrammar.from_string('root ::= " " [b-f] [a-z]+')},
    ],
    ids=" ".join,
)
def test_draws_have_stocks_distribution(llm, options):
    """The model runs once, as the whole prompt is then in its cache."""
    draws = 100 if "grammar" in options else 600

    def counts():
        return collections.Counter(
            llm("My favourite animal is the", max_tokens=1, seed=seed, **options)["choices"][0][
                "text"
            ]
            for seed in range(draws)
        )

    stock, ours = both(llm, counts)
    assert len(ours) > 1
    for token in stock | ours:
        assert abs(ours[token] - stock[token]) <= 4 * (ours[token] + stock[token]) ** 0.5, token


@pytest.mark.parametrize("switch", [enable, disable])
def test_a_stream_under_way_keeps_its_sampler(llm, switch):
    enable(llm)
    options = {"temperature": 0, "repeat_penalty": 1.5, "max_tokens": 20}
    llm.reset()
    whole = text(llm, **options)
    llm.reset()
    pieces = []
    for chunk in llm(PROMPT, **options, stream=True):
        pieces.append(chunk["choices"][0]["text"])
        switch(llm)
    assert "".join(pieces) == whole


def test_seeds_repeat(llm):
    enable(llm)
    first, again, other = (text(llm, temperature=2, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_a_value_that_logitkit_refuses_goes_to_stock(llm):
    enable(llm)
    assert text(llm, temperature=0, repeat_penalty=-1.0)
    assert type(llm._sampler).__module__ == "llama_cpp._internals"


def test_errors(llm):
    with pytest.raises(TypeError, match=r"must be a llama_cpp\.Llama"):
        enable("model.gguf")
    enable(llm)
    with pytest.raises(ValueError, match="cannot parse the grammar"):
        text(llm, grammar=llama_cpp.LlamaGrammar.from_string("root ::= ("))
    with pytest.raises(logitkit.EmptyError):
        text(llm, logits_processor=[lambda ids, logits: logits - np.inf])


def test_a_version_with_other_settings_is_refused(llm, monkeypatch):
    monkeypatch.setattr(llama_cpp.Llama, "_init_sampler", lambda self, novelty=0: None)
    with pytest.raises(logitkit.UnsupportedError, match="other sampling settings"):
        enable(llm)


def test_the_model_is_freed_at_once():
    llm = load()
    enable(llm)
    text(llm, max_tokens=1)
    alive = weakref.ref(llm)
    gc.disable()
    try:
        del llm
        assert alive() is None
    finally:
        gc.enable()
