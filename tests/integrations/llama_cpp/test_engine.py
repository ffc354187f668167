"""The llama.cpp integration, on build 9222 and on 1.0.0: its tests, and a real model's text."""

import os

import pytest

from tests.docs import snippets
from tests.lint import tidy
from tests.support import programs
from tools.dev import llama, meson, shell
from tools.dev.llama_models import GPT2, SMOLLM2, model
from tools.dev.paths import CACHE, ROOT

_BUILDS = {"llama": llama.prefix}
if not os.environ.get("LOGITKIT_LLAMA"):
    _BUILDS["llama-native"] = llama.native
_PROMPT = "Once upon a time, in a village by the sea,"
_REPEATING = "The cat sat on the mat. The cat sat on the mat. The cat"
_CHAT = "top_k=40 top_p=0.95 min_p=0.05 temperature=0.8"
_PENALTIES = "repetition_penalty=1.1 frequency_penalty=0.3 presence_penalty=0.2"


@pytest.fixture(scope="module", params=_BUILDS)
def build(request):
    return meson.NATIVE.but(request.param, llama=str(_BUILDS[request.param]()))


@pytest.fixture
def generate(build):
    """The tokens on which these ways agree, and the percentage of logits that the last computed."""
    program = build.make("tests/integrations/llama_cpp/api/real_model")

    def run(path, ways, settings, prompt=_PROMPT, threads=1, context=256, tokens=48):
        texts = {}
        for way in ways.split():
            numbers = map(str, (threads, context, tokens))
            command = [program, path, CACHE / "gguf", way, *numbers, prompt, *settings.split()]
            *texts[way], computed = shell.output(command).split()
        assert all(text == texts[way] for text in texts.values()), texts
        return texts[way], float(computed)

    return run


@programs.each("llama/chain", "llama/features", "llama/head")
def test_c(build, c_test):
    c_test(build)


def test_the_code_that_needs_llamas_header_is_tidy_and_its_page_compiles(build, tmp_path):
    ours = ("integrations/llama.cpp/", "tests/integrations/llama_cpp/api/")
    tidy.examine(build, [file for file in tidy.compiled_by(build) if file.startswith(ours)])
    includes = (
        ROOT / "include",
        ROOT / "integrations/llama.cpp",
        f"{build.options['llama']}/include",
    )
    snippets.compile_c("docs/guides/llama-cpp.md", tmp_path, *includes)


@pytest.mark.parametrize(
    ("repository", "kind", "prompt", "penalties"),
    [
        (SMOLLM2, "Q4_0", _PROMPT, _PENALTIES),
        (SMOLLM2, "Q8_0", "def fibonacci(n):", "repetition_penalty=1.3 penalty_window=-1"),
        (SMOLLM2, "F16", _REPEATING, "frequency_penalty=0.8 penalty_window=16"),
        (GPT2, "Q4_0", "In 1969, the", _PENALTIES),  # with a Q6_K LM head
    ],
)
def test_greedy_text_is_llamas_own(repository, kind, prompt, penalties, generate):
    path = model(repository, kind)
    penalised, _ = generate(path, "stock chain direct head", f"temperature=0 {penalties}", prompt)
    plain, computed = generate(path, "stock head", "temperature=0", prompt, threads=2)
    # The penalties must change the text and the index must prune, or that would show little.
    assert penalised != plain and computed < 10


@pytest.mark.parametrize("settings", [_CHAT, f"{_CHAT} {_PENALTIES}", "top_p=0.9"])
def test_our_ways_draw_the_same_text(settings, generate):
    assert len(set(generate(model(), "chain direct head", settings)[0])) > 20


def test_the_prompt_does_not_count_for_min_tokens(generate):
    answered = "<|im_start|>user\nSay hi.<|im_end|>\n<|im_start|>assistant\nHi!"
    free, held = (
        generate(model(kind="Q8_0"), "chain direct", f"temperature=0 {more}", answered, tokens=14)
        for more in ("", "min_tokens=14")
    )
    assert "!" in "".join(free[0]) and "!" not in "".join(held[0])


def test_the_random_numbers_go_on_through_context_shifts(generate):
    """At this temperature, tokens repeat only if the random numbers do."""
    settings = "temperature=1000 top_k=2000"
    text, _ = generate(model(), "chain direct head", settings, context=24, tokens=96)
    assert len(set(text)) > 0.9 * 96


def test_the_example_continues_a_prompt_and_keeps_its_index(build, tmp_path):
    example = [build.make("examples/generate"), model(), "One, two, three, four,"]
    assert shell.output([*example, "temperature=0"], cwd=tmp_path).startswith(" five, six, seven")
    assert list(tmp_path.glob("logitkit-cache/*.lkhead"))
    assert "top_k" in shell.attempt([*example, "top_k=many"], cwd=tmp_path).stderr
