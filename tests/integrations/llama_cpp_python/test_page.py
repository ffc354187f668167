"""The wheel inside llama-cpp-python, beside that package's own sampling."""

from tests.docs import snippets
from tools.dev import llama, shell, wheel
from tools.dev.llama_generator import model


def test_the_package_its_page_and_then_both_speeds(inner_pytest, tmp_path):
    python, env = llama.python_package("cffi", "pytest")
    (tmp_path / "model.gguf").symlink_to(model("q4_0"))
    env |= wheel.install(wheel.build(), python, tmp_path / "site")
    env |= {"MODEL": str(tmp_path / "model.gguf"), "LLAMA_CACHE": str(tmp_path)}
    inner_pytest(python, "tests/integrations/llama_cpp_python", env)
    (snippet,) = snippets.find("python", pages=["docs/guides/llama-cpp.md"])
    snippet.run(python, tmp_path, env)
    shell.run([python, "-m", "tests.integrations.llama_cpp_python.speed"], env=env)
