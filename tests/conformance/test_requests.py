"""settings_from_request on generated requests, against the parsers of llama-server and vLLM."""

import pytest

from tools.dev import llama, shell, venvs, vllm, wheel
from tools.dev.paths import ROOT

_VLLM = "0.36.0"
_VLLMS_SERVER_IMPORTS = ("fastapi", "openai", "oss-harmony", "prometheus_client")


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    python = venvs.peers("numpy", "torch", "transformers", "cffi", *_VLLMS_SERVER_IMPORTS)
    env = {"VLLM_TARGET_DEVICE": "cpu"}
    env |= wheel.install(wheel.build(), python, tmp_path_factory.mktemp("site"))

    def run(*arguments):
        print(
            shell.output([python, "-m", "tests.conformance.request_parsers", *arguments], env=env)
        )

    return run


def test_llama_server(compare):
    program = llama.with_request_parser(ROOT / "tests/conformance/llama_requests.cpp")
    compare("llama.cpp", llama.sources() / "gguf-py", f"--program={program}")


def test_vllm(compare):
    compare("vllm", vllm.source(_VLLM))
