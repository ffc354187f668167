"""One build of the plug-in in many of llama.cpp: its own text for each seed."""

import re
import shutil
import string
from collections import Counter

import pytest

from tests.integrations.llama_cpp.plugin import cases
from tests.integrations.llama_cpp.plugin.servers import compare, skipped_share
from tools.dev import llama, shell
from tools.dev.llama_models import model
from tools.dev.llama_plugin import preloaded, program, run_both, tiny_model

_LOADED_LATE = ("-DGGML_BACKEND_DL=ON", "-DGGML_NATIVE=OFF", "-DGGML_OPENMP=OFF")
_BUILDS = {
    "8606": lambda: llama.prebuilt(8606) / "bin",
    "8646": lambda: llama.prebuilt(8646) / "bin",
    "9222": lambda: llama.prebuilt(9222) / "bin",
    "1.0.0": lambda: llama.programs("stock"),
    "1.0.0, GGML_BACKEND_DL, no OpenMP": lambda: llama.programs("loaded-late", *_LOADED_LATE),
}
_NGRAMS = "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 4"


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return preloaded(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module")
def server():
    return llama.programs("stock") / "llama-server"


def _headers():
    return [llama.sources() / "include", llama.sources() / "ggml/include"]


def _shown(log):
    print(f"{skipped_share(log):.0%} of the tokens skipped the LM head")
    return skipped_share(log)


@pytest.mark.parametrize("build", _BUILDS)
def test_random_requests_in_each_version(build, env):
    first = 1000 * (1 + list(_BUILDS).index(build))
    requests = [cases.at_random(first + i, 16, prompts=1 + i % 3) for i in range(300)]
    log = compare(_BUILDS[build]() / "llama-server", tiny_model(), requests, env, "--parallel 4")
    assert _shown(log) > 0.25


def test_threads_without_openmp(env):
    server = _BUILDS["1.0.0, GGML_BACKEND_DL, no OpenMP"]() / "llama-server"
    requests = [cases.usual(n_cmpl=2), cases.usual(n_probs=3)]
    assert _shown(compare(server, tiny_model(), requests, env, "--parallel 2 --threads 2")) > 0.5


def test_a_version_that_is_too_old_runs_as_it_is(env):
    log = compare(llama.prebuilt(7423) / "bin/llama-server", tiny_model(), [cases.usual()], env)
    assert log.count("logitkit:") == 1 and "Use one from March 2026 or later" in log


def test_a_program_whose_sampler_has_no_symbol_runs_as_it_is(env, tmp_path):
    prefix = llama.prebuilt(8646)
    shell.output(["strip", prefix / "bin/llama-server", "-o", tmp_path / "server"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(prefix / "lib"))
        log = compare(tmp_path / "server", tiny_model(), [cases.usual()], env)
    assert "its symbols are stripped" in log


def test_random_requests_to_a_real_model(server, env):
    requests = [cases.at_random(i, 16, prompts=1 + i % 2) for i in range(100)]
    assert _shown(compare(server, model(), requests, env, "--parallel 2")) > 0.25


def test_chats_with_schemas_tools_and_a_reasoning_budget(server, env):
    schema = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}
    budget = {"reasoning_budget_tokens": 4, "reasoning_budget_start_tag": " on"}
    budget |= {"reasoning_budget_end_tags": [" Done"], "reasoning_budget_message": " Enough!"}
    lazy = {"grammar": 'root ::= " on" [ a-z]{12}', "grammar_lazy": True}
    lazy |= {"grammar_triggers": [{"type": 2, "value": " on"}]}  # as for a call of a tool
    requests = [
        cases.usual(seed=seed, temperature=0.3, ignore_eos=False, **fields)
        for fields in ({"json_schema": schema}, budget, lazy)
        for seed in range(3)
    ]
    assert _shown(compare(server, model(), requests, env)) > 0.5


@pytest.mark.parametrize("draft", ["n-grams", "a model", "rejection sampling"])
def test_speculative_decoding(draft, server, env):
    flags = _NGRAMS
    if draft != "n-grams":
        flags = f"--spec-type draft-simple --model-draft {model()}"
    if draft == "rejection sampling":
        flags += " --no-spec-draft-backend-sampling --spec-draft-sampling probabilistic"
    requests = [cases.usual(40, seed=seed, temperature=0.5) for seed in range(4)]
    log = compare(server, model(), requests, env, f"--parallel 1 {flags}")
    assert "draft acceptance" in log and _shown(log) > 0.7


def test_a_context_shift_in_graphs_that_are_never_reused(server, env, monkeypatch):
    monkeypatch.setenv("LLAMA_GRAPH_REUSE_DISABLE", "1")
    flags = "--parallel 1 -c 256 --context-shift"
    assert _shown(compare(server, tiny_model(), [cases.usual(400)], env, flags)) > 0.9


@pytest.mark.parametrize(
    ("head", "tied"), [("q4_0", False), ("q4_0", True), ("q4_k", False), ("iq4_nl", False)]
)
def test_a_repacked_lm_head(head, tied, env, tmp_path):
    reader = program(tmp_path, _headers(), llama.programs("stock"))
    log = run_both([reader, tiny_model(head=head, tied=tied), "2"], env)
    assert "(repacked " in log and _shown(log) > 0.6


@pytest.mark.parametrize("head", ["q4_0", "q4_1", "q5_k", "iq4_xs", "f16", "bf16"])
def test_another_type_of_lm_head(head, env, tmp_path):
    reader = program(tmp_path, [llama.prefix() / "include"], llama.prefix() / "lib")
    assert _shown(run_both([reader, tiny_model(head=head)], env)) > 0.6


@pytest.mark.parametrize(
    ("version", "options"),
    [(llama.CURRENT, ()), (llama.EARLIER, ("-DBUILD_SHARED_LIBS=OFF", llama.UNTIMED))],
    ids=["shared, 1.0.0", "static, an earlier tree"],
)
def test_a_source_build(version, options, tmp_path):
    options = (*options, llama.WITH_LOGITKIT)
    ours = llama.programs(f"ours-{version}", *options, version=version) / "llama-server"
    requests = [cases.at_random(seed, 16, prompts=2) for seed in range(50)]
    log = compare(ours, tiny_model(head="q4_0"), requests, {"LLAMA_CACHE": tmp_path})
    assert "(repacked q4_0)" in log and _shown(log) > 0.25


def test_llama_cli(env):
    flags = "--offline --single-turn --simple-io --seed 1 -n 40 -t 1 -c 512 --no-show-timings"
    command = [llama.prebuilt(9222) / "bin/llama-cli", "-m", model(), "-p", "Name a fish."]
    with_text = [
        shell.attempt([*command, *flags.split()], env=way) for way in ({}, env, env)
    ]  # the first with the plug-in may build an index, which llama-cli shows as a longer wait
    stock, _, ours = (done.stdout.partition("Name a fish.")[2] for done in with_text)
    assert "fish" in stock and re.sub(r".\x08", "", stock) == re.sub(r".\x08", "", ours)
    assert _shown(with_text[2].stderr) > 0.8


@pytest.mark.parametrize("head", ["q8_0", "q6_k"])
def test_aarch64_with_a_repacked_lm_head(head, tmp_path):
    folder = llama.for_aarch64()
    reader = program(tmp_path, _headers(), folder, "aarch64-linux-gnu-gcc")
    command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", reader, tiny_model(head=head)]
    env = {"QEMU_SET_ENV": f"LD_PRELOAD={folder}/liblogitkit-llama.so", "LLAMA_CACHE": tmp_path}
    log = run_both(command, env)
    assert "(repacked " in log and "on neon" in log and _shown(log) > 0.6


def _model_writer(folder):
    """llama.cpp's own maker of tiny models, with a vocabulary that is large enough to gain."""
    tree, libraries = llama.sources(), llama.programs("stock")
    source = (tree / "tests/test-llama-archs.cpp").read_text()
    (folder / "writer.cpp").write_text(source.replace("n_vocab = 128;", "n_vocab = 8192;"))
    flags = [
        f"-I{path}" for path in (*_headers(), tree / "common", tree / "tests", tree / "vendor")
    ]
    flags += [f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
    flags += ["-lllama-common", "-lllama", "-lggml", "-lggml-base"]
    shell.output(["g++", "-std=c++17", folder / "writer.cpp", *flags, "-o", folder / "writer"])
    return folder / "writer"


def test_every_architecture(env, subtests, tmp_path):
    writer, reader = _model_writer(tmp_path), program(tmp_path, _headers(), llama.programs("stock"))
    outcomes, folder = {}, tmp_path / "models"
    for initial in string.ascii_lowercase:  # a few at a time, to spare the disk
        folder.mkdir()
        options = ["--arch", f"^{initial}", "--seed", "1", "--stdev", "0.5"]  # for peaked rows
        shell.output([writer, *options, "--out", folder])
        for path in sorted(folder.glob("*.gguf")):
            stock = shell.attempt([reader, path], env={"GGML_NO_BACKTRACE": "1"})
            if stock.returncode:  # such as an encoder
                outcomes[path.stem] = "llama.cpp cannot generate from it"
                continue
            # Many have the same LM head, and one's index would suit another's states badly.
            ours = shell.attempt([reader, path], env={**env, "LLAMA_CACHE": folder / path.stem})
            with subtests.test(path.stem):
                assert ours.stdout == stock.stdout, ours.stderr[-999:]
            said = re.search(r"logitkit: (on|llama.cpp computes the LM head: (.*))", ours.stderr)
            skips = said and said[1] == "on" and skipped_share(ours.stderr) > 0
            outcomes[path.stem] = "served" if skips else said[0] if said else "no logits"
            print(path.stem, outcomes[path.stem], flush=True)
        shutil.rmtree(folder)
    print(*(f"\n{count:4} {what}" for what, count in Counter(outcomes.values()).most_common()))
    assert outcomes["gemma4-dense"] == outcomes["qwen35-dense"] == "served"
