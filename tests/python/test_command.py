import io
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from reference import A, close, softmax

import logitkit as lk
from logitkit.command import compare, main, text

NUMBERS = [str(logit) for logit in A]


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    """Runs the command in an empty folder. Gives its output, or its message if it is to fail."""
    monkeypatch.chdir(tmp_path)

    def run(*argv, fails=False):
        try:
            status = main(argv)
        except SystemExit as exit:
            status = exit.code
        out, err = capfd.readouterr()
        assert (status != 0) == fails, out + err
        assert not (out if fails else err)
        return err if fails else out

    return run


def strict_json(output):
    return json.loads(output, parse_constant=pytest.fail)


def raw_logits(run, *argv):
    tokens = strict_json(run("explain", "--json", *argv))["tokens"]
    return [float(t["after"]["raw"]["logit"]) for t in sorted(tokens, key=lambda t: t["id"])]


def test_the_installed_program_reports_the_backends():
    program = Path(sys.executable).with_name("logitkit")
    info = strict_json(subprocess.check_output([program, "info", "--json"]))
    assert (info["backend"], tuple(info["backends"])) == (lk.backend(), lk.backends())


@pytest.mark.parametrize("command", ["sample", "explain", "compare"])
def test_help_has_every_parameter_from_the_library(run, command):
    words = " ".join(run(command, "--help").split())
    for name, parameter in lk.PARAMETERS.items():
        assert f"--{name.replace('_', '-')} " in words
        assert parameter.meaning[:20] in words


def test_sample_draws_what_the_library_does(run):
    sampler = lk.Sampler(8, seed=7, top_p=0.9)
    expected = [str(sampler.sample(A)) for _ in range(20)]
    assert run("sample", *NUMBERS, "--top_p=0.9", "--seed=7", "--count=20").split() == expected
    greedy = ["--temperature=0", "--no-repeat-ngram-size=1", "--count=3", "--accept"]
    assert run("sample", *NUMBERS, *greedy).split() == ["0", "1", "2"]


@pytest.mark.parametrize(
    "argv",
    [
        ["-1e-0", "2.5", "-inf"],
        ["-1,2.5,-inf"],
        ["-1,", "2.5,", "-Infinity"],
        ["[-1, 2.5, -inf]"],
        ["\N{MINUS SIGN}1; +2.5; -inf"],
        ["-1\r\n2.5\r\n-inf\r\n"],
    ],
)
def test_numbers_may_be_typed_or_pasted(run, argv):
    assert raw_logits(run, *argv) == [-1, 2.5, -np.inf]


def test_numbers_may_be_piped(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbf1\n2\n")))
    assert raw_logits(run, "-") == [1, 2]


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", "<f8"])
def test_a_row_may_come_from_a_file(run, dtype):
    np.save("one.npy", np.array([[1, 2.5]], dtype))
    np.save("many.npy", np.asfortranarray(np.arange(12).reshape(2, 3, 2).astype(dtype)))
    assert raw_logits(run, "one.npy") == [1, 2.5]
    assert raw_logits(run, "many.npy", "--row", "-2") == [8, 9]


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        ("", "there are no logits"),
        ("2,5 1,4", "'2,5' may be one number or several"),
        ("1,,2", "'' is not a number"),
        ("1,2,", "'' is not a number"),
        ("1 two", "'two' is not a number"),
        ("1 1e39", "too large"),
        ("1 1e999", "too large"),
        ("1 nan", "skip_nan"),
        ("-inf", "banned"),
        ("1 2 --top-p 90", "top_p must be from 0 to 1, not 90"),
        ("1 2 --top-p 0,9", "'0,9' is not a number"),
        ("1 2 --preset stroy", "did you mean 'story'"),
        ("1 2 --prompt-ids 2", "--prompt-ids must be from 0 to 1"),
        ("1 2 --follow 2", "from 0 to 1, not 2"),
        ("1 2 --follow 99999999999999999999999", "from 0 to 1"),
        ("1 2 --names a", "2 logits, but 1 names"),
        ("1 2 --prompt hi", "needs --model"),
        ("1 2 --plot out.doc", ".png, .svg, .pdf"),
        ("1 2 --plot nowhere/out.png", "nowhere"),
        ("--model any --prompt hi", "logitkit[model]"),
        ("missing.npy", "missing.npy"),
        ("matrix.npy", "choose a row with --row"),
        ("matrix.npy --row 2", "from -2 to 1"),
        ("ids.npy", "save them as floats"),
        ("objects.npy", "not an array that numpy.save wrote"),
        ("cut.npy", "not an array that numpy.save wrote"),
        ("empty.npy", "not an array that numpy.save wrote"),
    ],
)
def test_bad_input_gets_a_message(run, argv, words):
    np.save("matrix.npy", np.zeros((2, 3)))
    np.save("ids.npy", np.arange(3))
    np.save("objects.npy", np.array([{}]))
    Path("cut.npy").write_bytes(Path("matrix.npy").read_bytes()[:-9])
    Path("empty.npy").touch()
    assert words in run("explain", *argv.split(), fails=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flags_override_presets_which_override_the_config(run, encoding):
    config = {"do_sample": True, "temperature": 0.6, "top_p": 0.5, "min_p": 0.1, "eos_token_id": 1}
    Path("config.json").write_text(json.dumps(config), encoding=encoding)
    argv = ["--config=config.json", "--preset=code", "--top-p=0.8", "--bias=1=-inf", "--json"]
    expected = {"temperature": 0.2, "top_k": 50, "top_p": 0.8, "min_p": 0.1}
    settings = strict_json(run("sample", *NUMBERS, *argv))["settings"]
    assert settings == expected | {"bias": {"1": "-Infinity"}}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"top_p": 0.9,}', "not valid JSON"),
        ("[]", "JSON object"),
        ('{"do_sample": "false"}', "do_sample must be true or false"),
        ('{"do_sample": true, "top_p": "0.9"}', "top_p must be a number"),
        ('{"temprature": 1}', "did you mean 'temperature'"),
        ('{"num_beams": 4}', "num_beams=4"),
        ('{"bad_words_ids": 4}', "bad_words_ids must be a list"),
    ],
)
def test_a_bad_config_is_named(run, content, words):
    Path("config.json").write_text(content)
    message = run("sample", "1", "--config", "config.json", fails=True)
    assert "config.json: " in message
    assert words in message


def test_explain_follows_the_tokens_that_fall_and_those_that_rise(run):
    argv = [
        *NUMBERS,
        "--output-ids=0",
        "--presence-penalty=9",
        "--bias=6=9",
        "--top-k=2",
        "--top=1",
    ]
    result = strict_json(run("explain", "--json", *argv))
    assert [(token["id"], token["reason"]) for token in result["tokens"]] == [
        (0, "frequency_presence moved it from rank 2 to 8; top_k then cut it"),
        (6, "bias moved it from rank 7 to 1"),
    ]
    close(result["tokens"][1]["after"]["top_k"]["prob"], softmax([7, 1.4])[0])
    assert "0: frequency_presence moved it from rank 2 to 8" in run("explain", *argv)


def test_token_text_stays_text(run):
    names = ["\x1b[31mred", "$x^$", "<b>&", "\u202eab", "猫"]
    argv = ["1", "2", "3", "4", "5", "--names", ",".join(names), "--top-k=2"]
    shown = run("explain", *argv, "--plot=plot.svg")
    labels = ['"\\x1b[31mred"', '"$x^$"', '"<b>&"', '"\\u202eab"', '"猫"']
    rows = [line for line in shown.splitlines() if "#" in line]
    assert [row.split()[0] for row in rows] == labels[::-1]
    assert len({text.width(row) for row in rows}) == 1
    assert {*labels, "dropped by top_k"} <= set(ElementTree.parse("plot.svg").getroot().itertext())
    tokens = strict_json(run("explain", *argv, "--json", "--plot=plot.png"))["tokens"]
    assert [token["text"] for token in tokens] == names[::-1]
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([], [0, 0, 0]),
        ([1, 2, 3], [0, 0, 0]),
        ([7] * 5, [0.8, 0.5, 4]),
        ([1, 2, 3, 4] * 2, [0.5, 0.2, 4]),
    ],
)
def test_repetition_is_measured(tokens, expected):
    close(list(compare.repetition(tokens).values()), expected)


def test_columns_fit_the_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    column = {"name": "story", "text": "猫" * 40 + " a\nb\x1b" * 9, "tokens": [1]}
    shown = compare.show({"columns": [column | compare.repetition([1])] * 3})
    assert max(map(text.width, shown.splitlines())) <= 60
    assert (shown.count("猫"), shown.count("a\\nb\\x1b")) == (120, 27)


@pytest.mark.parametrize(("output", "yielded"), [("0", False), ("0,1", True)])
def test_explain_tells_whether_the_bans_yielded(run, output, yielded):
    argv = ["1", "0", f"--output-ids={output}", "--no-repeat-ngram-size=1", "--bans-yield=1"]
    assert ("bans_yield lifted" in run("explain", *argv)) == yielded
    assert strict_json(run("explain", "--json", *argv))["bans_yielded"] is yielded
