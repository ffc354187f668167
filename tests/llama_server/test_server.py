"""llama-server and llama-cli with logitkit, held against a build of the same tree without it."""

import collections
import contextlib
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from servers import MODEL, program, serve

CATS = "The cat sat on the mat. The cat sat on the mat. The cat"
STORY = "Once upon a time, in a village by the sea,"
WORDS = 'root ::= (" " ("red" | "green" | "blue" | "sat"))+ "."'
TRACE = "--verbosity 4"


@contextlib.contextmanager
def pair(flags):
    with serve("stock", flags) as stock, serve("ours", f"{flags} {TRACE}") as ours:
        yield stock, ours


@pytest.fixture(scope="module")
def servers():
    with pair("--parallel 1") as both:
        yield both


@contextlib.contextmanager
def drawn_by_logitkit(server):
    """Afterwards, the list holds how many tokens were drawn without the whole row."""

    def flush():  # a request's counts are logged when the next takes its slot
        server.complete("Hi", max_tokens=1, samplers=["infill"])
        server.complete("Hi", max_tokens=1, samplers=["infill"])

    flush()
    start, pruned = len(server.log()), []
    yield pruned
    flush()
    pruned += map(int, re.findall(r"logitkit: drew \d+ tokens, (\d+)", server.log()[start:]))
    assert pruned, "llama.cpp sampled this request"


def test_the_log_says_which_path_is_in_use(servers):
    stock, ours = servers
    assert "logitkit:" not in stock.log()
    assert "logitkit: sampling from the hidden state" in ours.log()


GREEDY = [
    {"repeat_penalty": 1.5},
    {"repeat_penalty": 1.5, "repeat_last_n": 8},
    {"frequency_penalty": 0.8, "presence_penalty": 0.5, "repeat_last_n": 1000},
    {"dry_multiplier": 3},
    {"dry_multiplier": 3, "dry_allowed_length": 1, "dry_sequence_breakers": ["the m", "at"]},
    {"logit_bias": [[" sat", False], [2767, 4.5], [10**6, 1]]},
    {"grammar": WORDS, "repeat_penalty": 1.5},
    {
        "grammar": 'root ::= " on" [ a-z]{12}',
        "grammar_lazy": True,
        "grammar_triggers": [{"type": 2, "value": " on"}],
    },
    {"xtc_probability": 1, "xtc_threshold": 0.001, "min_p": 0, "top_p": 1},
]


@pytest.mark.parametrize("fields", GREEDY, ids=" ".join)
def test_greedy_text_is_stocks(servers, fields):
    stock, ours = servers
    with drawn_by_logitkit(ours) as pruned:
        text = ours.text(CATS, temperature=0, **fields)
    assert text == stock.text(CATS, temperature=0, **fields)
    assert text != stock.text(CATS, temperature=0), "the fields must matter"
    assert sum(pruned) > 0


def test_windows_of_0_turn_penalties_off(servers):
    fields = {"repeat_penalty": 2, "repeat_last_n": 0, "dry_multiplier": 3, "dry_penalty_last_n": 0}
    stock, ours = (server.text(CATS, temperature=0, **fields) for server in servers)
    assert ours == stock


def test_a_schema_gives_stocks_json(servers):
    schema = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}
    form = {"type": "json_schema", "json_schema": {"name": "age", "schema": schema}}
    with drawn_by_logitkit(servers[1]):
        stock, ours = (
            server.chat(
                "Ada is 36. How old is she?", temperature=0, response_format=form
            ).message.content
            for server in servers
        )
    assert ours == stock and "age" in json.loads(ours)


def test_the_reasoning_budget_forces_stocks_tokens(servers):
    fields = {
        "reasoning_budget_tokens": 4,
        "reasoning_budget_start_tag": " on",
        "reasoning_budget_end_tags": [" Done"],
        "reasoning_budget_message": " Enough!",
    }
    with drawn_by_logitkit(servers[1]):
        stock, ours = (server.text(CATS, temperature=0, **fields) for server in servers)
    assert ours == stock and " Enough! Done" in ours


def test_logprobs_are_stocks(servers):
    with drawn_by_logitkit(servers[1]):
        stock, ours = (
            server.chat(
                "Name a colour.", temperature=0, logprobs=True, top_logprobs=5
            ).logprobs.content
            for server in servers
        )
    for theirs, mine in zip(stock, ours, strict=True):
        for a, b in zip([theirs, *theirs.top_logprobs], [mine, *mine.top_logprobs], strict=True):
            # Stock adds up the row's probabilities in float32, one by one.
            assert (b.token, b.logprob) == (a.token, pytest.approx(a.logprob, abs=1e-3))


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"top_k": 0, "top_p": 0.7, "min_p": 0, "temperature": 1.3},
        {"typical_p": 0.5, "min_p": 0},
        {"top_n_sigma": 1, "min_p": 0},
        {"dynatemp_range": 0.5, "dynatemp_exponent": 2},
        {"min_p": 0.9, "min_keep": 5},
        {
            "samplers": ["penalties", "temperature", "min_p"],
            "temperature": 1.5,
            "repeat_penalty": 1.3,
        },
        {"mirostat": 1, "mirostat_tau": 2},
        {"mirostat": 2, "mirostat_tau": 3, "temperature": 1.1},
        {"samplers": ["min_p", "adaptive_p"], "adaptive_target": 0.1},
    ],
    ids=" ".join,
)
def test_the_distribution_of_a_draw_is_stocks(servers, fields):
    def survivors(server):
        reply = server.complete(
            STORY + " a", max_tokens=1, n_probs=200, post_sampling_probs=True, **fields
        )
        (step,) = reply.choices[0].logprobs.content
        return {one["id"]: one["prob"] for one in step["top_probs"]}

    stock, ours = servers
    with drawn_by_logitkit(ours):
        mine = survivors(ours)
    assert len(mine) > 1 and mine == pytest.approx(survivors(stock), abs=1e-4)


def test_a_draw_that_the_grammar_refuses_is_repeated_as_in_stock(servers):
    """With the grammar first, top-k would keep other tokens."""
    fields = {
        "grammar": 'root ::= " " [l-y] [a-z]+',
        "top_k": 2,
        "max_tokens": 1,
        "cache_prompt": True,
    }
    stock, ours = (
        collections.Counter(server.text(STORY + " a", seed=seed, **fields) for seed in range(150))
        for server in servers
    )
    assert len(ours) > 1
    for token in stock | ours:
        assert abs(ours[token] - stock[token]) <= 4 * (ours[token] + stock[token]) ** 0.5, token


def test_seeds_repeat_with_or_without_the_head(servers):
    _, ours = servers
    first, again, other = (ours.text(STORY, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert ours.text(STORY, temperature=5) != ours.text(STORY, temperature=5)
    with serve("ours", "--parallel 1", way="direct") as direct:
        assert "llama.cpp computes the head" in direct.log()
        assert direct.text(STORY, seed=1) == first


def test_a_cached_prompt_counts_for_the_penalties(servers):
    def second(server):
        server.complete(CATS, max_tokens=1)
        reply = server.complete(CATS + " sat", temperature=0, repeat_penalty=1.5, cache_prompt=True)
        assert reply.timings["cache_n"] > 10
        return reply.choices[0].text

    stock, ours = map(second, servers)
    assert ours == stock


@pytest.mark.parametrize(
    "fields",
    [
        {"samplers": ["top_k", "infill"]},
        {"samplers": ["top_k", "penalties"], "repeat_penalty": 1.3},
        {"grammar": WORDS, "xtc_probability": 0.5},
        {"grammar": WORDS, "mirostat": 2},
        {"backend_sampling": True},
    ],
    ids=" ".join,
)
def test_what_logitkit_lacks_gets_stocks_very_tokens(servers, fields):
    stock, ours = servers
    start = len(ours.log())
    assert ours.text(STORY, seed=3, **fields) == stock.text(STORY, seed=3, **fields)
    assert "logitkit: llama.cpp samples this request" in ours.log()[start:]


@pytest.mark.parametrize("fields", [{"repeat_penalty": 0}, {"grammar": "root ::= ("}], ids=" ".join)
def test_a_bad_request_gets_stocks_error(servers, fields):
    messages = []
    for server in servers:
        with pytest.raises(openai.BadRequestError) as error:
            server.complete(STORY, **fields)
        messages.append(error.value.message)
    assert messages[0] == messages[1]


def test_the_switch_gives_stocks_very_tokens(servers):
    with serve("ours", "--parallel 1", way="stock") as switched:
        assert "logitkit: off" in switched.log()
        assert switched.text(STORY, seed=3) == servers[0].text(STORY, seed=3)
    assert servers[1].text(STORY, seed=3) != servers[0].text(STORY, seed=3)


def test_eight_clients_at_once_get_what_each_gets_alone():
    """A batch changes the logits' last bits, in stock too. So the biases decide, by a wide margin,
    which tokens are drawn, and the penalties and seeds of the clients must not mix."""

    def ask(client):
        bias = [[1000 + 10 * client + i, 1e9] for i in range(10)]
        fields = {"logit_bias": bias, "presence_penalty": 1000, "repeat_last_n": 1 + client}
        return ours.text(STORY, seed=client, **fields)

    with serve("ours", "--parallel 8") as ours, ThreadPoolExecutor(8) as pool:
        together = list(pool.map(ask, range(8)))
        assert together == list(map(ask, range(8))) and len(set(together)) == 8


def test_a_batch_of_eight_gives_stocks_text():
    """One request with eight prompts fills the slots in the same order every time."""
    prompts = [f"{number} cats sat on the mat. The cats" for number in range(8)]
    with pair("--parallel 8") as both:
        stock, ours = (
            sorted(
                (one.index, one.text)
                for one in server.complete(prompts, temperature=0, repeat_penalty=1.3).choices
            )
            for server in both
        )
    assert ours == stock and len(ours) == 8


def test_a_context_shift_gives_stocks_text():
    fields = {"temperature": 0, "repeat_penalty": 1.2, "ignore_eos": True, "max_tokens": 60}
    with pair("--parallel 1 -c 256 --context-shift") as both:
        with drawn_by_logitkit(both[1]):
            stock, ours = (server.complete(STORY * 20, **fields) for server in both)
        assert ours.usage.total_tokens > 256
    assert ours.choices[0].text == stock.choices[0].text


DRAFT = f"--spec-type draft-simple --model-draft {os.environ['DRAFT']}"


@pytest.mark.parametrize(
    "flags",
    [
        "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 4",
        DRAFT,
        f"{DRAFT} --no-spec-draft-backend-sampling --spec-draft-sampling probabilistic",
    ],
    ids=["n-grams", "a draft model", "rejection sampling"],
)
def test_speculation(flags):
    with pair(f"--parallel 1 {flags}") as both:
        with drawn_by_logitkit(both[1]):
            stock, ours = (
                server.complete(CATS, temperature=0, repeat_penalty=1.05) for server in both
            )
        assert ours.choices[0].text == stock.choices[0].text
        assert ours.timings["draft_n_accepted"] == stock.timings["draft_n_accepted"] > 0
        first, again, other = (both[1].complete(STORY * 2, seed=seed) for seed in (1, 1, 2))
        assert first.choices[0].text == again.choices[0].text != other.choices[0].text
        if DRAFT in flags:
            assert 0 < first.timings["draft_n_accepted"] < first.timings["draft_n"]


def test_llama_cli_gives_stocks_text():
    def answer(build):
        flags = (
            "--offline --single-turn --simple-io --temp 0 --repeat-penalty 1.3 -n 20 -t 1 -c 512"
        )
        command = [
            program(build, "llama-cli"),
            "-m",
            MODEL,
            "-p",
            "Name a fish.",
            *flags.split(),
            *TRACE.split(),
        ]
        done = subprocess.run(
            command, capture_output=True, text=True, check=True, stdin=subprocess.DEVNULL
        )
        # Not the count of tokens: it is logged at exit, when llama.cpp may lose its last lines.
        assert ("-> logitkit" in done.stderr) == (build == "ours")
        assert "llama.cpp samples" not in done.stderr
        return re.search(r"(?s)Name a fish\.\s+(\S.*)\[ Prompt", done.stdout)[1]

    assert answer("ours") == answer("stock")
