"""Runs llama-server on loopback, with or without the plug-in."""

import contextlib
import json
import math
import os
import re
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def skipped_share(log):
    """Of the tokens of the context that drew most, by the plug-in's last count."""
    counts = re.findall(r"logitkit: (\d+) of (\d+) tokens", log)
    tokens, skipped = max((int(tokens), int(skipped)) for skipped, tokens in counts)
    return skipped / tokens


class Server:
    def __init__(self, port):
        self._address = f"http://127.0.0.1:{port}"
        self.log = ""  # once it has stopped

    def ask(self, path, fields=None):
        """The reply, which may be an error."""
        body = json.dumps(fields).encode() if fields else None
        try:
            with _NO_PROXY.open(self._address + path, body, timeout=600) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            return json.load(error)

    def complete(self, **fields):
        """A reply for each prompt. With no prompt cache, earlier requests change no logit."""
        replies = self.ask("/completion", {"cache_prompt": False, "return_tokens": True, **fields})
        replies = replies if isinstance(replies, list) else [replies]
        return sorted(replies, key=lambda reply: reply.get("index", 0))

    def results(self, **fields):
        """All that sampling decides."""
        keys = ("tokens", "completion_probabilities", "error")
        return [{key: reply.get(key) for key in keys} for reply in self.complete(**fields)]

    def is_ready(self):
        with contextlib.suppress(OSError):
            return self.ask("/health").get("status") == "ok"


@contextlib.contextmanager
def serve(command, model, flags="", env=None):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --offline -c 2048 {flags}"
    options += "" if "--threads" in flags else " --threads 1"
    server = Server(port)
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            [*command, "--model", model, *options.split()],
            env={**os.environ, **(env or {})},
            stdout=log,
            stderr=log,
        )
        try:
            while not server.is_ready():
                assert process.poll() is None, Path(log.name).read_text(errors="replace")
                time.sleep(0.02)
            yield server
            process.terminate()
            assert process.wait(60) == 0, Path(log.name).read_text(errors="replace")
        finally:
            process.kill()
            process.wait()
            server.log = Path(log.name).read_text(errors="replace")


def _agree(theirs, mine):
    """Equal, but for the rounding of probabilities: ggml sums a repacked row in its own order."""
    if isinstance(theirs, dict) and isinstance(mine, dict):
        return _agree([*theirs.items()], [*mine.items()])
    if isinstance(theirs, list | tuple) and isinstance(mine, list | tuple):
        return len(theirs) == len(mine) and all(map(_agree, theirs, mine))
    return math.isclose(theirs, mine, rel_tol=1e-4) if isinstance(mine, float) else theirs == mine


def compare(program, model, requests, env, flags=""):
    """Fails unless each request gets the same from the program with this environment as with
    LOGITKIT_SAMPLER=stock and no preloading. Returns the former's log."""
    with (
        serve([program], model, flags, {"LOGITKIT_SAMPLER": "stock"}) as stock,
        serve([program], model, flags, env) as ours,
    ):
        replies = [(stock.results(**fields), ours.results(**fields), fields) for fields in requests]
    differing = [(f, theirs, mine) for theirs, mine, f in replies if not _agree(theirs, mine)]
    assert not differing, f"{len(differing)} of {len(replies)} differ, such as {differing[0]}"
    assert sum(bool(theirs[0]["error"]) for theirs, _, _ in replies) <= len(replies) // 10, replies
    return ours.log
