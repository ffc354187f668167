"""llama-server and llama-cli with logitkit, beside stock: the same text, and both speeds."""

import shutil

from tools.dev import llama, shell, venvs
from tools.dev.llama_generator import model

PACKAGES = ("cmake", "g++")


def test_another_version_of_llama_cpp_stops_the_build(tmp_path):
    tree = shutil.copytree(llama.sources(), tmp_path / "tree")
    with (tree / "common/sampling.cpp").open("a") as file:
        file.write("// a later release\n")
    done = shell.attempt(["cmake", "-S", tree, "-B", tmp_path / "build", llama.WITH_LOGITKIT])
    assert done.returncode and "logitkit fits llama.cpp" in done.stderr


def test_the_programs_and_then_both_speeds(inner_pytest, tmp_path):
    python = venvs.ensure("llama-venv", "openai", "pytest")
    stock, ours = llama.servers(tmp_path / "ours")
    paths = {"STOCK": stock, "OURS": ours, "MODEL": model("q4_0"), "DRAFT": model("q8_0")}
    env = {name: str(path) for name, path in {**paths, "LLAMA_CACHE": tmp_path}.items()}
    inner_pytest(python, "tests/llama_server", env)
    shell.run([python, "-m", "tests.llama_server.speed"], env=env)
