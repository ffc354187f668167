"""The llama.cpp integration on a real model: the same text as stock, and the time a token."""

import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import clang_tidy, cmocka, engine, llama, meson, shell, venvs
from ..outcomes import Outcome, expect
from ..paths import CACHE, ROOT

PACKAGES = (*cmocka.PACKAGES, *clang_tidy.PACKAGES)

_SOURCES = ROOT / "integrations" / "llama.cpp"
_BUILD = "llama"
_PROGRAM = "integrations/llama.cpp/generate"
_WAYS = ("stock", "chain", "direct")
_ROUNDS = 3
_TIMED_TOKENS = 64
_PROMPTS = (
    "Once upon a time, in a village by the sea,",
    "def fibonacci(n):",
    "The cat sat on the mat. The cat sat on the mat. The cat",
)

_CHAT = "--top_k=40 --top_p=0.95 --min_p=0.05 --temperature=0.8"
_PENALTIES = "--repetition_penalty=1.1 --frequency_penalty=0.3 --presence_penalty=0.2"
_GREEDY_PENALTIES = (
    _PENALTIES,
    "--repetition_penalty=1.3 --penalty_window=-1",
    "--frequency_penalty=0.8 --presence_penalty=0.5 --penalty_window=16",
)
_TIMED = {"chat": _CHAT, "chat with penalties": f"{_CHAT} {_PENALTIES}", "top-p": "--top_p=0.9"}


@dataclass(frozen=True)
class _Run:
    text: str
    sampling_us: float
    tokens_a_second: float


@dataclass(frozen=True)
class _Generator:
    program: Path
    model: Path

    def run(self, way: str, flags: str, prompt: str) -> _Run:
        options = [f"--sampler={way}", "--ignore-eos", *flags.split()]
        done = shell.attempt([self.program, *options, self.model, prompt])
        times = re.search(r"([\d.]+) us of sampling a token, ([\d.]+) tokens a second", done.stderr)
        if done.returncode != 0 or times is None:
            raise shell.DevError(f"{self.program} {' '.join(options)} failed\n{done.stderr}")
        return _Run(done.stdout, float(times[1]), float(times[2]))


def check() -> Iterator[Outcome]:
    prefix = llama.prefix()
    options = {**cmocka.OPTIONS, "llama": str(prefix)}
    yield from cmocka.run(cmocka.build(_BUILD, options, only=["llama/chain"]))
    folder = meson.build(_BUILD, options, targets=[_PROGRAM])
    # ./dev test cannot read these, for want of llama.h.
    files = [file for file in clang_tidy.compiled_by(folder) if file.parent.match("*/llama*")]
    yield from clang_tidy.examine(folder, files)
    yield engine.snippets_compile("llama-cpp.md", ROOT / "include", _SOURCES, prefix / "include")

    generator = _Generator(folder / _PROGRAM, _model())
    for prompt, penalties in zip(_PROMPTS, _GREEDY_PENALTIES, strict=True):
        yield _greedy_text(generator, prompt, penalties)
    for name, flags in _TIMED.items():
        yield _timed(generator, f"{name}, llama.cpp {llama.version(prefix)}", flags)


def _model() -> Path:
    model = CACHE / "gguf" / "smollm2-135m-instruct-q8_0.gguf"
    with shell.locked(model.parent):
        if not model.exists():
            python = venvs.peers("gguf", "huggingface_hub", "numpy", "safetensors", "torch")
            shell.say(f"Converting a model from huggingface.co into {model}")
            model.parent.mkdir(exist_ok=True)
            shell.output([python, _SOURCES / "convert.py", model])
    return model


def _greedy_text(generator: _Generator, prompt: str, penalties: str) -> Outcome:
    """The penalties must change the text, or its being equal would show little."""
    texts = {way: generator.run(way, f"--temperature=0 {penalties}", prompt).text for way in _WAYS}
    texts["no penalties"] = generator.run("stock", "--temperature=0", prompt).text
    return expect(
        f"greedy text equals stock with {penalties}",
        texts["stock"] == texts["chain"] == texts["direct"] != texts["no penalties"],
        "\n".join(f"{way}: {text!r}" for way, text in texts.items()),
    )


def _timed(generator: _Generator, name: str, flags: str) -> Outcome:
    """The ways take turns, so that the machine's drift reaches them alike. Only texts can fail."""
    runs: dict[str, list[_Run]] = {way: [] for way in _WAYS}
    for seed in range(_ROUNDS):
        for way in _WAYS:
            seeded = f"{flags} --tokens={_TIMED_TOKENS} --seed={seed}"
            runs[way].append(generator.run(way, seeded, _PROMPTS[0]))
    report = [
        f"{way:7}{statistics.median(run.sampling_us for run in done):8.1f} us of sampling a token"
        f"{statistics.median(run.tokens_a_second for run in done):8.1f} tokens a second"
        for way, done in runs.items()
    ]
    same = [run.text for run in runs["chain"]] == [run.text for run in runs["direct"]]
    return Outcome(
        f"the chain and the direct call draw the same text: {name}",
        "passed" if same else "failed",
        "\n".join(report),
    )
