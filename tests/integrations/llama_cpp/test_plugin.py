"""A prebuilt llama-server on loopback, with and without the plug-in: the same text for a seed."""

import base64
import subprocess
import sys

import pytest

from tests.integrations.llama_cpp.plugin import cases
from tests.integrations.llama_cpp.plugin.servers import compare, serve, skipped_share
from tools.dev import llama, shell, venvs, wheel
from tools.dev.llama_plugin import preloaded, program, run_both, tiny_model


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return preloaded(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module")
def server():
    return llama.prefix() / "bin/llama-server"


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    prefix = llama.prefix()
    return program(tmp_path_factory.mktemp("program"), [prefix / "include"], prefix / "lib")


@pytest.mark.parametrize("case", cases.SERVED)
def test_a_usual_request_skips_the_lm_head(case, server, env):
    requests = [cases.usual(40, seed=seed, **cases.SERVED[case]) for seed in range(2)]
    log = compare(server, tiny_model(), requests, env)
    assert "logitkit: on: skipping the LM head (q8_0)" in log and "for logprobs" not in log
    assert skipped_share(log) > (0.1 if case == "a narrow grammar" else 0.8)


def test_random_requests(server, env):
    requests = [cases.at_random(seed, 12, prompts=1 + seed % 3) for seed in range(80)]
    assert skipped_share(compare(server, tiny_model(), requests, env, "--parallel 4")) > 0.25


def test_choices_on_two_threads(server, env):
    log = compare(server, tiny_model(), [cases.usual(n_cmpl=4)], env, "--parallel 4 --threads 2")
    assert skipped_share(log) > 0.8


def test_text_and_an_image_beside_a_projector(server, env, monkeypatch):
    monkeypatch.setenv("LLAMA_MEDIA_MARKER", "<image>")
    image = base64.b64encode(b"P6 16 16 255 " + bytes(range(256)) * 3).decode()
    requests = [cases.usual(prompt={"prompt_string": "see <image> a", "multimodal_data": [image]})]
    log = compare(
        server, tiny_model(), [*requests, cases.usual()], env, f"--mmproj {tiny_model('clip')}"
    )
    assert skipped_share(log) > 0.8


def test_a_draft_model(server, env):
    flags = f"--parallel 1 --spec-type draft-simple --model-draft {tiny_model(head='q6_k')}"
    log = compare(server, tiny_model(), [cases.usual(64, temperature=0.3)], env, flags)
    assert "draft acceptance" in log and skipped_share(log) > 0.6


@pytest.mark.parametrize(
    "fields",
    [
        {"n_probs": 5},
        {"top_k": 0, "min_p": 0, "top_p": 0.9, "temperature": 1},
        {"presence_penalty": -30},
        {"backend_sampling": True},
        {"logit_bias": [[token, bias] for token in range(300, 8000) for bias in (1e9, -1e9)]},
        {"top_k": 0, "min_p": 0, "logit_bias": [[1000 + i, 1e9] for i in range(20)]},
    ],
    ids=" ".join,
)
def test_a_request_that_needs_every_logit_gets_them_after_one_that_did_not(fields, server, env):
    log = compare(server, tiny_model(), [cases.usual(), cases.usual(**fields)], env)
    assert skipped_share(log) > 0.4


@pytest.mark.parametrize(
    "model",
    [("llama", "q4_k"), ("gemma2", "q6_k", True), ("granite", "q8_0"), ("phi2", "q5_0")],
    ids=str,
)
def test_any_other_reader_gets_llamas_own_bits(model, reader, env):
    log = run_both([reader, tiny_model(*model)], env)
    assert skipped_share(log) > 0.6 and "the program watches its graph" in log


def test_the_index_is_cached_and_holds_nothing_of_a_request(server, env, tmp_path):
    indexes = []
    for folder, prompt, index in (("a", "one", "a new"), ("a", "two", "the cached"), ("b", "", "")):
        with serve([server], tiny_model(), env={**env, "LLAMA_CACHE": tmp_path / folder}) as ours:
            ours.complete(**cases.usual(prompt=f"text {prompt}"))
        assert f"with {index}" in ours.log
        indexes.append([file.read_bytes() for file in (tmp_path / folder).glob("logitkit/*")])
    assert len(indexes[0]) == 1 and indexes[0] == indexes[1] == indexes[2]


def test_a_cache_that_cannot_be_written_is_named_and_the_lm_head_still_skipped(
    server, env, tmp_path
):
    (tmp_path / "file").touch()  # root can write to any folder, but not under a file
    log = compare(server, tiny_model(), [cases.usual()], {**env, "LLAMA_CACHE": tmp_path / "file"})
    assert "could not be cached. Set LLAMA_CACHE" in log and skipped_share(log) > 0.9


@pytest.mark.parametrize(
    ("way", "head", "line"),
    [
        ("stock", "q8_0", "off: LOGITKIT_SAMPLER is stock"),
        ("fast", "q8_0", "must be head, direct or stock"),
        ("direct", "q8_0", "llama.cpp computes the LM head: LOGITKIT_SAMPLER is direct"),
        ("", "q2_k", "llama.cpp computes the LM head: it has too few bits"),
    ],
)
def test_one_line_says_why_it_is_off(way, head, line, server, env):
    log = compare(server, tiny_model(head=head), [cases.usual()], {**env, "LOGITKIT_SAMPLER": way})
    assert log.count(line) == 1 and "logitkit: on" not in log


def test_one_line_says_why_logprobs_gain_nothing(server, env):
    log = compare(server, tiny_model(), [cases.usual(n_probs=3)], env)
    assert log.count("also reads every logit, as it does for logprobs") == 1


@pytest.mark.parametrize(("is_terminal", "counts"), [(True, 1), (False, 2)])
def test_no_count_interrupts_the_text_on_a_terminal(is_terminal, counts, env):
    flags = "-p a -n 300 -t 1 -c 512 -no-cnv --ignore-eos"
    command = [llama.prefix() / "bin/llama-completion", "-m", tiny_model(), *flags.split()]
    command = ["env", *(f"{name}={value}" for name, value in env.items()), *map(str, command)]
    if is_terminal:
        command = [sys.executable, "-c", "import pty, sys; pty.spawn(sys.argv[1:])", *command]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    assert (done.stdout + done.stderr).count(b"skipped the LM head") == counts


def test_the_command_races_it_against_the_unmodified_server(server, tmp_path):
    python = venvs.ensure("command-venv", "numpy", "cffi")
    env = wheel.install(wheel.build(), python, tmp_path / "site")
    env = {**env, "PATH": str(server.parent), "XDG_CACHE_HOME": str(tmp_path)}
    command = [python, "-m", "logitkit", "speed", "--tokens=8", "--model"]
    shown = shell.output([*command, tiny_model()], env=env)
    assert shown.count("llama-server wrote the same text") == 2 and "logitkit: on" in shown
    (tmp_path / "bad.gguf").write_text("no model")
    assert "cannot load" in shell.attempt([*command, tmp_path / "bad.gguf"], env=env).stderr


def test_it_does_nothing_in_another_program_and_exports_only_its_hooks(env):
    done = shell.attempt(["nm", "--dynamic", "--defined-only", env["LD_PRELOAD"]], env=env)
    names = [line.split()[-1] for line in done.stdout.splitlines()]
    assert not done.stderr and "llama_decode" in names
    assert all(name.startswith(("ggml_", "gguf_", "llama_", "lk_llama_plugin_")) for name in names)
