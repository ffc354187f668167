import io
import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.numpy
from reference import A, close, softmax

import logitkit as lk
from logitkit.command import compare, main, text

NUMBERS = [str(logit) for logit in A]


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    """Runs the command in an empty folder. Gives its output, or its message if it is to fail."""
    monkeypatch.chdir(tmp_path)

    def run(*argv, fails=False, warns=False):
        try:
            status = main(argv)
        except SystemExit as exit:
            status = exit.code
        out, err = capfd.readouterr()
        assert (status != 0) == fails, out + err
        assert not out if fails else bool(err) == warns
        return err if fails or warns else out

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


def test_speed_says_that_a_gguf_file_is_missing(run):
    assert "No such file or directory: 'a.gguf'" in run("speed", "--model", "a.gguf", fails=True)


def test_info_describes_the_cpu_as_linux_does(run):
    info, shown = strict_json(run("info", "--json")), run("info")
    assert info["logical_cpus"] == len(os.sched_getaffinity(0))
    assert info["physical_cores"] == info["performance_cores"] + info["efficiency_cores"] > 0
    assert {"sve_bits", "l2_bytes", "cpu_quota"} <= set(info)
    assert all(word in shown.split() for word in (*lk.cpu_features(), "physical_cores"))
    if info["machine"] == "x86_64":
        linux = " ".join(Path("/proc/cpuinfo").read_text().split())
        assert "{vendor} cpu family : {family} model : {model} ".format(**info) in linux
        assert info["name"] in shown and "sve_bits" not in shown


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
        ["-1,2.5,-inf,"],
        ['"-1","2.5","-inf"'],
        ["-1,", "2.5,", "-Infinity"],
        ["[-1, 2.5, -inf]"],
        ["\N{MINUS SIGN}1; +2.5; -inf"],
        ["-1\r\n2.5\r\n-inf\r\n"],
    ],
)
def test_numbers_may_be_typed_or_pasted(run, argv):
    assert raw_logits(run, *argv) == [-1, 2.5, -np.inf]


ROW = [-3.5, 1.25, -2.0]
TEXTS = {
    "a column": "-3.5\n1.25\n-2\n",
    "a row": "-3.5,1.25,-2\n",
    "tabs": "-3.5\t1.25\t-2\t\n",
    "a printed array": "[-3.5  1.25\n -2. ]\n",
    "numpy's comment": "# logits\n-3.5e+00\n1.25e+00\n-2e+00\n",
    "quotes and a trailing separator": '"-3.5","1.25","-2",\n',
    "empty rows": "\n,,\n-3.5,1.25,-2\n,,\n\n",
    "empty rows in a column": "-3.5;\n;\n\n1.25;\n-2;\n",
    "a header": "Logit\n-3.5\n1.25\n-2\n",
    "a header of tokens": "the,a,one\n-3.5,1.25,-2\n",
    "ids": "0,-3.5\n1,1.25\n2,-2\n",
    "ids by numpy": "0.0e+00 -3.5\n1.0e+00 1.25\n2.0e+00 -2\n",
    "ids sorted by logit": "1  1.25\n2 -2\n0 -3.5\n",
    "ids after the logits": "1.25,1\n-2,2\n-3.5,0\n",
    "named ids": 'n,token,token_id,logit,prob\n1,",",1,1.25,.9\n2,7,2,-2,.09\n3,"a\nb",0,-3.5,.01',
    "ids after pandas' index": "index,token_id,logit\n0,1,1.25\n1,2,-2\n2,0,-3.5\n",
    "ids called tokens, after an index": ",token,logit\n0,1,1.25\n1,2,-2\n2,0,-3.5\n",
    "ids in order, after a shuffled index": ",vocab_id,logit\n2,0,-3.5\n0,1,1.25\n1,2,-2\n",
    "input_ids": "input_ids,logits\n1,1.25\n2,-2\n0,-3.5\n",
    "ranks": "rank,logit\n2,-3.5\n0,1.25\n1,-2\n",
    "tokens that look like separators": 'logit,token\n-3.5,","\n1.25," "\n-2,"\n"\n',
    "Excel's hint": "sep=;\nid;logit\n0;-3,5\n1;1,25\n2;-2\n",
    "tokens": "[PAD]\t-3.5\n7\t1.25\ncafé\t-2\n",
    "pandas' series": ",0\n0,-3.5\n1,1.25\n2,-2.0\n",
    "pandas' sorted index": ",logit\n1,1.25\n2,-2.0\n0,-3.5\n",
    "pandas' row": ",0,1,2\n0,-3.5,1.25,-2.0\n",
    "pandas' row with no index": "0,1,2\n-3.5,1.25,-2.0\n",
    "R": '"","x"\n"1",-3.5\n"2",1.25\n"3",-2\n',
    "decimal commas in a row": "-3,5;1,25;-2\n",
    "decimal commas with ids": "id;logit\n0;-3,5\n1;1,25\n2;-2\n",
    "decimal commas under a header": "logit\n-3,5\n1,25\n-2\n",
    "decimal commas in quotes": '"-3,5"\n"1,25"\n-2\n',
}


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_text_is_read_as_people_save_it(run, monkeypatch, text):
    for encoding, newline in (
        ("utf-8", "\n"),
        ("utf-8-sig", "\r\n"),
        ("utf-16", "\r\n"),
        ("cp1252", "\r"),
    ):
        data = text.replace("\n", newline).encode(encoding)
        Path("my row.CSV").write_bytes(data)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        assert raw_logits(run, "my row.CSV") == raw_logits(run, "-") == ROW


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("0,-3\n1,-1\n2,-2\n", "", [-3, -1, -2]),
        ("1.5 2.5\n3.5 4.5\n", "--row=-1", [3.5, 4.5]),
        (",0,1\n0,1.5,2.5\n1,3.5,4.5\n", "--row=1", [3.5, 4.5]),
        ("1.5 2.5\n3.5 4.5\n", "--column=1", [2.5, 4.5]),
        ("id,before,after\n1,1,2\n0,3,4\n", "--column=after", [4, 2]),
    ],
)
def test_a_tables_logits_are_found_or_chosen(run, text, flags, expected):
    Path("table").write_text(text)
    assert raw_logits(run, "table", *flags.split()) == expected


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("1.5 2.5\n3.5 4.5\n", "", "--column or --row"),
        (",0,1\n0,1.5,2.5\n1,3.5,4.5\n", "", "--column or --row"),
        ("0,1.5,2.5\n1,3.5,4.5\n", "--row=0", "line numbers"),
        ("0,5\n1,4\n2,3\n", "", "decimal points"),
        ("-3,5\n1,25\n-2\n", "", "decimal points"),
        ("1,234;2,345\n", "", "'1,234' is unclear"),
        ("1,5\t2.5\n", "", "'1,5' is unclear"),
        ("464,-1.5\n262,-2.5\n", "", "lacks 0"),
        ("id,logit\n1,-1.5\n2,-2.5\n", "", "lacks 0"),
        ("id,logit\n0,-1.5\n0,-2.5\n", "", "lacks 1"),
        ("id,prob\n0,0.9\n1,0.1\n", "", "--column"),
        ("id,prob\n0,0.9\n", "", "--column"),
        ("NA\n1.5\n2.5\n", "", "['NA']"),
        ("0\n1.5\n2.5\n", "", "a logit or a header"),
        ('logit\n1.5\n""\n2.5\n', "", "empty cell"),
        ("id,logit\n0,1.5\n1,\n2,1\n", "", "a cell is empty"),
        ("id,logit\n0,1.5\n1\n2,1\n", "", "['1'] has 1"),
        ("i,logit\n1,2.5\n0,1.5\n", "", "'i' may hold the ids"),
        (",i,logit\n0,1,2.5\n1,0,1.5\n", "", "'i' may hold the ids"),
        ("tok,logit\n464,2.5\n262,1.5\n", "", "lacks 0"),
        ("the,value,of\n1.5,2.5,3.5\n", "", "--row 0"),
        ('a\t1.5\n"\t2.5\nb\t3.5\n"\t4.5\n', "", "not quoted rightly"),
        ("1.5\n#REF!\n2.5\n", "", "'#REF!' is not a number"),
        ('"1.5\n2.5\n', "", "not quoted rightly"),
        ("id,logit\n,\n", "", "no line of numbers"),
        ("logit\n1\n", "--column=logits", "did you mean 'logit'"),
        ("PK\3\4\24\0\6\0", "", "neither text"),
    ],
)
def test_a_table_that_is_unclear_is_refused_with_the_cause(run, text, flags, words):
    Path("table.csv").write_text(text)
    message = run("sample", "table.csv", *flags.split(), fails=True)
    assert "table.csv: " in message
    assert words in message


def test_arrays_are_read_by_their_formats_library(run):
    row = np.array([ROW], np.float16)
    np.savez_compressed("one.npz", row)
    np.savez("two.npz", ids=[5, 6, 7], logits=row)
    safetensors.numpy.save_file({"logits": row}, "one.safetensors")
    Path("one.json").write_text(json.dumps({"logits": ROW}), encoding="utf-16")
    for argv in "one.npz", "two.npz --key=logits", "one.safetensors", "one.json":
        assert raw_logits(run, *argv.split()) == ROW
    assert "(ids, logits); choose one with --key" in run("sample", "two.npz", fails=True)
    for name in "one.npz", "one.safetensors", "one.json":
        Path(name).write_bytes(Path(name).read_bytes()[:-4])
        assert f"{name}: it is not a" in run("sample", name, fails=True)


def test_a_damaged_header_gets_one_line(capfd, tmp_path):
    path = tmp_path / "row.npy"
    np.save(path, np.array(ROW, np.float32))
    whole = path.read_bytes()
    assert main(["explain", str(path)]) == 0
    intact = capfd.readouterr().out
    for place in range(whole.index(b"}") + 2):
        for byte in b"\0'(2":
            path.write_bytes(whole[:place] + bytes([byte]) + whole[place + 1 :])
            status = main(["explain", str(path)])
            out, err = capfd.readouterr()
            assert (status, out, err.count("\n")) in [(0, intact, 0), (1, "", 1)], (place, byte)


@pytest.mark.parametrize(
    "argv", ["sample 1 >/dev/full", "sample 1 >&-", "--help >/dev/full", "sample - <&-"]
)
def test_a_full_or_closed_file_gets_one_line(argv):
    command = ["sh", "-c", f'"$0" -m logitkit {argv}', sys.executable]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert "standard" in done.stderr


def settings_of(run, *argv):
    return strict_json(run("sample", *NUMBERS, *argv, "--json"))["settings"]


def test_biases_add_up_and_lift_no_ban(run):
    Path("config.json").write_text('{"suppress_tokens": [3, 99], "bad_words_ids": [[4]]}')
    biases = (f"--bias={each}" for each in ("1=-inf", "1=1", "2=1", "2=0.5", "3=inf"))
    settings = settings_of(run, *biases, "--config=config.json", "--banned-sequence=5")
    assert settings["bias"] == {"1": "-Infinity", "2": 1.5, "3": "-Infinity"}
    assert settings["banned_sequences"] == [[4], [5]]


def test_a_sequence_bias_joins_the_configs(run):
    Path("config.json").write_text('{"sequence_bias": [[[0, 3], 40.0]]}')
    flags = "--config=config.json", "--sequence-bias=0,3=50", "--sequence-bias=0,2=70"
    assert run("sample", *NUMBERS, *flags, "--output-ids=0").split() == ["3"]
    assert run("sample", *NUMBERS, *flags[1:], "--output-ids=0").split() == ["2"]


def test_a_config_without_do_sample_warns_until_a_flag_turns_sampling_on(run):
    Path("config.json").write_text('{"temperature": 0.7, "top_p": 0.5, "eos_token_id": 0}')
    warning = run("sample", *NUMBERS, "--config=config.json", warns=True)
    assert "do_sample" in warning
    assert "ignores temperature=0.7, top_p=0.5" in warning
    settings = settings_of(run, "--config=config.json", "--temperature=0.7", "--min-tokens=1")
    assert (settings["top_p"], settings["top_k"], settings["stop_tokens"]) == (0.5, 50, [0])


@pytest.mark.parametrize("blank", "\ufe0f\u3164\u034f\u115f\uffa0\u2800\u200d\U000e0100", ids=ascii)
def test_a_character_that_shows_nothing_is_escaped(run, blank):
    assert run("sample", "1", f"--names=é{blank}") == f'0\t"é{ascii(blank)[1:-1]}"\n'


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
        ("0,-3 1,-1 2,-2", "or a table"),
        ("0,-3;1,-1", "or a table"),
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
def test_bad_input_gets_a_message(run, monkeypatch, argv, words):
    monkeypatch.setitem(sys.modules, "torch", None)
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


def test_a_request_gives_settings_and_a_seed_that_flags_override(run):
    request = {"model": "m", "options": {"seed": 7, "top_k": 2, "repeat_penalty": 1.5}}
    Path("request.json").write_text(json.dumps(request), encoding="utf-8-sig")
    argv = ["sample", *NUMBERS, "--json", "--request", "request.json", "--engine", "ollama"]
    result = strict_json(run(*argv, "--top-k", "3"))
    assert (result["seed"], result["settings"]["top_k"]) == (7, 3)
    assert result["settings"]["repetition_penalty"] == 1.5
    assert strict_json(run(*argv, "--seed", "0"))["seed"] == 0
    assert "--engine" in run(*argv[:-2], fails=True)
    Path("request.json").write_text('{"options": {"tfs_z": 0.5}}')
    assert "request.json: tfs_z must be" in run(*argv, fails=True)


@pytest.mark.parametrize(("output", "token"), [("0", 0), ("0,0", 4), ("0,0,4", 2), ("0,3", 0)])
def test_the_reasoning_flags_close_a_thought(run, output, token):
    markers = ["--reasoning-start=1", "--reasoning-end=2", "--reasoning-other-end=3"]
    argv = ["--reasoning-message=4", "--reasoning-budget=2", "--prompt-ids=1", "--temperature=0"]
    result = run("sample", *"90000", "--json", *markers, *argv, f"--output-ids={output}")
    assert strict_json(result)["tokens"][0]["id"] == token
