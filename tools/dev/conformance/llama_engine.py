"""The llama.cpp integration, on build 9222 and on 1.0.0: its tests, and a real model's text."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from .. import clang_tidy, cmocka, engine, llama, meson
from ..llama_generator import CHAT, MODELS, PROMPT, SOURCES, TARGET, Run, agree, run, speeds
from ..outcomes import Outcome, expect
from ..paths import ROOT

PACKAGES = (*cmocka.PACKAGES, *clang_tidy.PACKAGES)

_TESTS = ("llama/chain", "llama/features", "llama/head")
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


def check() -> Iterator[Outcome]:
    for name, prefix in llama.every_build().items():
        for outcome in _on_build(name, prefix):
            yield replace(outcome, name=f"{llama.version(prefix)}: {outcome.name}")


def _on_build(name: str, prefix: Path) -> Iterator[Outcome]:
    options = {**cmocka.OPTIONS, "llama": str(prefix)}
    yield from cmocka.run(cmocka.build(name, options, only=_TESTS))
    folder = meson.build(name, options, targets=[TARGET])
    # ./dev test cannot read these, for want of llama.h.
    ours = ("integrations/llama.cpp/", "tests/llama/")
    files = [file for file in clang_tidy.compiled_by(folder) if str(file).startswith(ours)]
    yield from clang_tidy.examine(folder, files)
    yield engine.snippets_compile("llama-cpp.md", ROOT / "include", SOURCES, prefix / "include")

    program = folder / TARGET
    for kind, prompt, penalties in zip(MODELS, _PROMPTS, _GREEDY_PENALTIES, strict=True):
        yield _greedy_text(program, kind, prompt, penalties)
    for settings, flags in _DRAWN.items():
        yield _drawn_text(program, settings, flags)
    yield _min_tokens(program)
    yield _context_shift(program)


def _texts(runs: Mapping[str, Run]) -> str:
    return "\n".join(f"{way}: {done.text!r}" for way, done in runs.items())


def _greedy_text(program: Path, kind: str, prompt: str, penalties: str) -> Outcome:
    """The penalties must change the text and the head must prune, or this would show little."""
    runs = run(program, kind, _WAYS, f"{_GREEDY} {penalties}", prompt)
    plain = run(program, kind, "stock head", f"{_GREEDY} --threads=2", prompt)
    bites = runs["stock"].text != plain["stock"].text and plain["head"].computed < 10
    return expect(
        f"greedy text equals stock on {kind}, with and without {penalties}",
        agree(runs) and agree(plain) and bites,
        f"{_texts(runs)}\n{_texts(plain)}\n{speeds(plain)}",
    )


def _drawn_text(program: Path, settings: str, flags: str) -> Outcome:
    """Stock's random numbers differ. It runs for the times, which are shown and not judged."""
    runs = run(program, "q4_0", _WAYS, f"{flags} --ignore-eos --tokens=128")
    name, same = f"our ways draw the same text: {settings}", agree(runs, "chain direct head")
    return Outcome(name, "passed", speeds(runs)) if same else Outcome(name, "failed", _texts(runs))


def _min_tokens(program: Path) -> Outcome:
    free, held = (
        run(program, "q8_0", "chain direct", f"--temperature=0 {flags}", _ANSWERED_AT_ONCE)
        for flags in ("", "--min_tokens=14")
    )
    holds = agree(held) and free["chain"].tokens <= 14 < held["chain"].tokens
    return expect("the prompt does not count for min_tokens", holds, _texts(free) + _texts(held))


def _context_shift(program: Path) -> Outcome:
    """At this temperature, tokens repeat only if the random numbers do."""
    flags = "--temperature=1000 --top_k=2000 --ignore-eos --context=24 --tokens=96"
    runs = run(program, "q8_0", "chain direct head", flags)
    words = runs["direct"].text.split()
    holds = agree(runs) and runs["direct"].tokens == 96 and len(set(words)) > 0.9 * len(words)
    return expect("the random numbers go on through context shifts", holds, _texts(runs))
