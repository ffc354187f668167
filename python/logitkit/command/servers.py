"""A GGUF model in two llama-servers on loopback: one unmodified, and one with our plug-in."""

import contextlib
import json
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from http.client import HTTPConnection
from pathlib import Path
from typing import IO, Any

from .. import ArgumentError, UnsupportedError

Complete = Callable[[dict[str, Any]], Any]


def _ask(port: int, key: str, path: str, body: Any = None) -> tuple[int, Any]:
    with contextlib.closing(HTTPConnection("127.0.0.1", port)) as connection:
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, data, {"Authorization": f"Bearer {key}"})
        response = connection.getresponse()
        return response.status, json.load(response)


def lines_of(log: IO[bytes]) -> list[str]:
    return Path(log.name).read_text(errors="replace").splitlines()


@contextlib.contextmanager
def serving(model: str, *flags: str, ours: bool) -> Iterator[tuple[Complete, IO[bytes]]]:
    """What sends it a request for a completion, and its log."""
    if not (program := shutil.which("llama-server")):
        raise UnsupportedError("a GGUF model needs llama-server on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, key = free.getsockname()[1], secrets.token_hex()
    command = [sys.executable, "-m", "logitkit", "run", "--"] if ours else []
    command += [program, "--model", model, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--api-key", key, "--ctx-size", "4096", *flags]

    def complete(request: dict[str, Any]) -> Any:
        status, answer = _ask(port, key, "/completion", request)
        if status != 200:
            raise ArgumentError(f"llama-server: {answer['error']['message']}")
        return answer

    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log, stdin=subprocess.DEVNULL) as server,
    ):
        try:
            while server.poll() is None:
                with contextlib.suppress(ConnectionError):
                    if _ask(port, key, "/health")[0] == 200:
                        break
                time.sleep(0.01)
            else:
                last = " ".join(lines_of(log)[-1:])
                raise ArgumentError(f"llama-server cannot load {model}: {last}")
            yield complete, log
        finally:
            server.kill()
