import json

import pytest
import safetensors.torch
import torch
from test_generate import GPT2, SMALL, T5, load

from logitkit.command import main, speed

PROMPT = "Repeat after me: the cat sat on the mat. The cat sat on the"


def run(capfd, *argv):
    assert main([*argv, "--json"]) == 0
    return json.loads(capfd.readouterr().out)


@pytest.mark.parametrize("name", [GPT2, T5])
def test_explain_shows_the_models_probabilities_and_text(capfd, name):
    model, tokenizer, _ = load(name)
    inputs = tokenizer(PROMPT, return_tensors="pt")
    asked = {"max_new_tokens": 1, "output_logits": True, "return_dict_in_generate": True}
    best = model.generate(**inputs, **asked).logits[0][0].softmax(0).topk(5)
    result = run(capfd, "explain", "--model", name, "--prompt", PROMPT, "--top=5", "--top-k=2")
    *tokens, stop = result["tokens"]
    assert stop["id"] == tokenizer.eos_token_id
    assert [token["id"] for token in tokens] == best.indices.tolist()
    found = torch.tensor([token["after"]["raw"]["prob"] for token in tokens])
    torch.testing.assert_close(found, best.values, rtol=1e-3, atol=0)
    assert [token["dropped_by"] for token in tokens] == [None, None, "top_k", "top_k", "top_k"]
    pieces = tokenizer.convert_ids_to_tokens(best.indices)
    assert [token["text"] for token in tokens] == [
        p.replace("Ġ", " ").replace("▁", " ") for p in pieces
    ]


@pytest.mark.parametrize("name", [GPT2, T5])
def test_compare_generates_stocks_text_and_measures_it(capfd, name):
    model, tokenizer, _ = load(name)
    argv = ["--model", name, "--prompt", PROMPT, "--max-tokens=30", "--temperature=0"]
    variants = ["--with=repetition_penalty=0.5", "--with=no_repeat_ngram_size=2"]
    looping, blocked = run(capfd, "compare", *argv, *variants, "--min-tokens=30")["columns"]
    inputs = tokenizer(PROMPT, return_tensors="pt")
    stock = model.generate(**inputs, max_new_tokens=30, min_new_tokens=30, no_repeat_ngram_size=2)
    assert blocked["tokens"] == stock[0, -30:].tolist()
    assert blocked["repeated_4grams"] == 0 < looping["repeated_4grams"]
    assert blocked["longest_repeat"] <= 1 < looping["longest_repeat"]


@pytest.mark.parametrize(
    ("model", "prompt", "words"),
    [(GPT2, "", "empty"), (GPT2, "a " * 2000, "1024 tokens at most"), (None, "a", "cannot load")],
    ids=["empty", "long", "no model"],
)
def test_a_bad_prompt_or_model_gets_a_message(capfd, tmp_path, model, prompt, words):
    assert main(["sample", "--model", model or str(tmp_path), "--prompt", prompt]) == 1
    assert words in capfd.readouterr().err


def test_a_row_may_come_from_a_saved_tensor(capfd, tmp_path):
    tensor = torch.tensor([[[9, 9, 9], [-3.5, 1.25, -2]]], dtype=torch.bfloat16)
    torch.save(tensor, tmp_path / "logits.pt")
    safetensors.torch.save_file({"logits": tensor}, tmp_path / "logits.safetensors")
    for path in tmp_path.iterdir():
        tokens = run(capfd, "explain", str(path), "--row=-1")["tokens"]
        found = {token["id"]: token["after"]["raw"]["logit"] for token in tokens}
        assert found == {0: -3.5, 1: 1.25, 2: -2}


def test_speed_shows_the_same_text_and_both_speeds(capfd):
    result = run(capfd, "speed", "--model", SMALL, "--prompt", PROMPT, "--tokens=4")
    model, tokenizer, _ = load(SMALL)
    inputs = tokenizer(PROMPT, return_tensors="pt")
    stock = model.generate(**inputs, max_new_tokens=4, min_new_tokens=4, no_repeat_ngram_size=3)
    assert result["runs"][0]["text"] == tokenizer.decode(stock[0, -4:])
    assert speed.show(result).count("wrote the same text") == 2
    result["runs"][0]["reference_text"] = "other words"
    assert 'transformers wrote another text\n"other words"' in speed.show(result)


def test_explain_applies_the_chat_template_and_follows_a_token_by_its_text(capfd):
    argv = ["explain", "--model=HuggingFaceTB/SmolLM2-135M-Instruct", "--chat", "--top=1"]
    argv += ["--prompt=What is the capital of France?", "--output=The capital of France is Paris."]
    tokens = run(capfd, *argv, "--follow-text= London", "--min-tokens=20")["tokens"]
    assert (tokens[0]["text"], tokens[0]["dropped_by"]) == ("<|im_end|>", "min_tokens")
    assert " London" in [token["text"] for token in tokens]
    assert main([*argv, "--follow-text=two words"]) == 1
    assert "'two', ' words'" in capfd.readouterr().err
    assert main(["explain", "--model", SMALL, "--chat", "--prompt=Hello"]) == 1
    assert "no chat template" in capfd.readouterr().err


def test_the_end_of_a_thought_waits_for_a_character(capfd):
    _, tokenizer, _ = load(GPT2)
    (start,), (end,), (opening, _) = (tokenizer.encode(text) for text in ("[", "]", "語"))
    argv = ["--model", GPT2, "--prompt", "語語語[", "--max-tokens=3", "--with=temperature=0"]
    argv += [f"--reasoning-start={start}", f"--reasoning-end={end}", "--reasoning-budget=1"]
    (column,) = run(capfd, "compare", *argv, f"--forced-tokens={opening}")["columns"]
    assert column["text"] == "語]"
    assert "utf8_fragments" not in column["settings"]
