"""logitkit.llama_cpp, held against the real package's own sampling on a real model."""

import gc
import json
import os
import re
import subprocess
import sys
import weakref
from pathlib import Path

import llama_cpp
import numpy as np
import pytest
from llama_cpp import llama_get_logits as get_logits  # a name that was taken before enable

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
    for switch in disable, enable:
        switch(llm)
        llm.reset()
        results.append(call())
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
def test_a_seed_gives_stocks_text(llm, options):
    for seed in range(3):
        stock, ours = both(llm, lambda seed=seed: text(llm, seed=seed, **options))
        assert ours == stock


@pytest.mark.parametrize("options", [{}, {"temperature": 0}, {"repeat_penalty": 1.2}], ids=" ".join)
def test_it_skips_the_lm_head_of_this_llama_alone(options, capfd):
    llm, other = load(), load()
    llm.verbose = True
    enable(llm)
    assert text(llm, seed=1, **options) == text(other, seed=1, **options)
    disable(llm)
    ((skipped, tokens),) = re.findall(r"logitkit: (\d+) of (\d+) tokens", capfd.readouterr().err)
    assert int(skipped) >= int(tokens) - 2 >= 18


def test_any_other_reader_gets_the_true_row(llm):
    def rows():
        found = []
        for reader in get_logits, lambda context: llama_cpp.llama_get_logits_ith(context, -1):
            text(llm, seed=1)
            found += reader(llm.ctx)[: llm.n_vocab()]
        return found

    stock, ours = both(llm, rows)
    assert ours == stock


@pytest.mark.parametrize("switch", [enable, disable])
def test_a_switch_in_the_middle_of_a_stream_changes_nothing(llm, switch):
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


@pytest.mark.parametrize("switch", ["enable", "disable"])
def test_it_also_runs_under_logitkit_run(llm, switch):
    """There libllama is opened after the plug-in, and ctypes goes past its hooks."""
    code = f"from test_llama import *; llm = load(); {switch}(llm); print(end=text(llm, seed=1))"
    command = [sys.executable, "-m", "logitkit", "run", "--", sys.executable, "-c", code]
    llm.reset()
    here = Path(__file__).parent
    assert subprocess.check_output(command, text=True, cwd=here) == text(llm, seed=1)


def test_only_a_llama_is_taken():
    with pytest.raises(TypeError, match=r"must be a llama_cpp\.Llama"):
        enable("model.gguf")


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
