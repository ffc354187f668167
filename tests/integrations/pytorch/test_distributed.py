"""logitkit.distributed under the real torchrun, with gloo on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path


def torchrun(ranks, script, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = [f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [sys.executable, "-m", "torch.distributed.run", *flags, script, *arguments]
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_three_ranks_get_one_machines_tokens_and_share_their_faults():
    said = torchrun(3, Path(__file__).with_name("ranks.py"), "random_cases", "subgroup", "faults")
    assert said.count("passed") == 9


def test_a_dead_peer_is_an_exception():
    assert torchrun(2, Path(__file__).with_name("ranks.py"), "dead_peer").count("passed") == 1


def test_the_example_gives_the_text_of_one_process():
    said = torchrun(2, Path(__file__).parents[3] / "examples/distributed.py")
    split, alone = (line.split(": ", 1)[1] for line in said.splitlines()[-2:])
    assert split == alone
    assert len(split.split()) > 15
