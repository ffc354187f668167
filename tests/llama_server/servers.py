"""Runs llama-server on loopback. STOCK and OURS name the folders of the two builds' programs."""

import contextlib
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import openai

MODEL = os.environ["MODEL"]


def program(build, name="llama-server"):
    return Path(os.environ[build.upper()], name)


class Server:
    def __init__(self, port, log):
        self.client = openai.OpenAI(
            base_url=f"http://127.0.0.1:{port}/v1",
            api_key="none",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),  # no proxy
        )
        self._log = log

    def log(self):
        return self._log.read_text(errors="replace")

    def complete(self, prompt, **fields):
        """Without the prompt cache, unless asked, so that earlier requests change no logit."""
        fields = {"max_tokens": 20, "cache_prompt": False, **fields}
        return self.client.completions.create(model="any", prompt=prompt, extra_body=fields)

    def text(self, prompt, **fields):
        return self.complete(prompt, **fields).choices[0].text

    def chat(self, question, **fields):
        messages = [{"role": "user", "content": question}]
        fields = {"max_tokens": 24, "cache_prompt": False, **fields}
        reply = self.client.chat.completions.create(
            model="any", messages=messages, extra_body=fields
        )
        return reply.choices[0]


@contextlib.contextmanager
def serve(build, flags="", way="", threads=1):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --offline --threads {threads} -c 2048 {flags}"
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            [program(build), "--model", MODEL, *options.split()],
            env={**os.environ, "LOGITKIT_SAMPLER": way},
            stdout=log,
            stderr=log,
        )
        try:
            server = Server(port, Path(log.name))
            while "listening on" not in server.log() or "model loaded" not in server.log():
                assert process.poll() is None, server.log()
                time.sleep(0.05)
            yield server
            assert process.poll() is None, server.log()
        finally:
            process.kill()
            process.wait()
