"""The llama.cpp integration, on build 9222 and on 1.0.0: its tests, and a real model's text."""

import os

import pytest

from tests.docs import snippets
from tests.lint import tidy
from tests.support import programs
from tools.dev import llama, meson
from tools.dev.llama_generator import CHAT, MODELS, PROMPT, SOURCES, TARGET, agree, run
from tools.dev.paths import ROOT

_BUILDS = {"llama": llama.prefix}
if not os.environ.get("LOGITKIT_LLAMA"):
    _BUILDS["llama-native"] = llama.native
_WAYS = "stock chain direct head"
_PROMPTS = (
    PROMPT,
    "def fibonacci(n):",
    "The cat sat on the mat. The cat sat on the mat. The cat",
    "In 1969, the",
)
_PENALTIES = "--repetition_penalty=1.1 --frequency_penalty=0.3 --presence_penalty=0.2"
_GREEDY = "--temperature=0 --ignore-eos"
_GREEDY_PENALTIES = (
    _PENALTIES,
    "--repetition_penalty=1.3 --penalty_window=-1",
    "--frequency_penalty=0.8 --presence_penalty=0.5 --penalty_window=16",
    _PENALTIES,
)
_DRAWN = {"chat": CHAT, "chat with penalties": f"{CHAT} {_PENALTIES}", "top-p": "--top_p=0.9"}
_ANSWERED_AT_ONCE = "<|im_start|>user\nSay hi.<|im_end|>\n<|im_start|>assistant\nHi!"


@pytest.fixture(scope="module", params=_BUILDS)
def build(request):
    return meson.NATIVE.but(request.param, llama=str(_BUILDS[request.param]()))


@pytest.fixture
def program(build):
    return build.make(TARGET)


@programs.each("llama/chain", "llama/features", "llama/head")
def test_c(build, c_test):
    c_test(build)


def test_the_code_that_needs_llamas_header_is_tidy_and_its_page_compiles(build, tmp_path):
    ours = ("integrations/llama.cpp/", "tests/integrations/llama_cpp/api/")
    tidy.examine(build, [file for file in tidy.compiled_by(build) if file.startswith(ours)])
    includes = ROOT / "include", SOURCES, f"{build.options['llama']}/include"
    snippets.compile_c("docs/guides/llama-cpp.md", tmp_path, *includes)


@pytest.mark.parametrize(
    ("kind", "prompt", "penalties"), list(zip(MODELS, _PROMPTS, _GREEDY_PENALTIES, strict=True))
)
def test_greedy_text_is_stocks(kind, prompt, penalties, program):
    runs = run(program, kind, _WAYS, f"{_GREEDY} {penalties}", prompt)
    plain = run(program, kind, "stock head", f"{_GREEDY} --threads=2", prompt)
    assert agree(runs) and agree(plain)
    # The penalties must change the text and the head must prune, or that would show little.
    assert runs["stock"].text != plain["stock"].text and plain["head"].computed < 10


@pytest.mark.parametrize("settings", _DRAWN)
def test_our_ways_draw_the_same_text(settings, program):
    """Stock's random numbers differ."""
    flags = f"{_DRAWN[settings]} --ignore-eos --tokens=128"
    assert agree(run(program, "q4_0", "chain direct head", flags))


def test_the_prompt_does_not_count_for_min_tokens(program):
    free, held = (
        run(program, "q8_0", "chain direct", f"--temperature=0 {flags}", _ANSWERED_AT_ONCE)
        for flags in ("", "--min_tokens=14")
    )
    assert agree(held) and free["chain"].tokens <= 14 < held["chain"].tokens


def test_the_random_numbers_go_on_through_context_shifts(program):
    """At this temperature, tokens repeat only if the random numbers do."""
    flags = "--temperature=1000 --top_k=2000 --ignore-eos --context=24 --tokens=96"
    runs = run(program, "q8_0", "chain direct head", flags)
    words = runs["direct"].text.split()
    assert agree(runs) and runs["direct"].tokens == 96 and len(set(words)) > 0.9 * len(words)
