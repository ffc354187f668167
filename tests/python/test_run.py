"""The commands that start programs, `logitkit run` and `speed`, apart from llama.cpp."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import logitkit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the plug-in needs Linux")

COMMAND = [sys.executable, "-m", "logitkit", "run"]


def run(*argv, **options):
    return subprocess.run([*COMMAND, *argv], capture_output=True, text=True, check=False, **options)


@pytest.mark.parametrize("dashes", [["--"], []])
def test_the_program_gets_its_arguments_and_input_and_gives_its_status(dashes):
    script = 'cat; printf "[%s]" "$@"; exit 7'
    done = run(*dashes, "sh", "-c", script, "sh", "--help", "--", "", "-1", input="in")
    assert (done.returncode, done.stdout, done.stderr) == (7, "in[--help][--][][-1]", "")


def test_it_is_the_same_process_with_the_usual_signals():
    script = "echo $$; kill -PIPE $$"
    with subprocess.Popen([*COMMAND, "--", "sh", "-c", script], stdout=subprocess.PIPE) as process:
        assert int(process.stdout.read()) == process.pid and process.wait() == -signal.SIGPIPE


def test_the_plug_in_joins_what_is_preloaded_even_from_a_folder_with_a_space(tmp_path):
    package = Path(logitkit.__file__).parent
    for folder in package.parent.glob("logitkit*"):
        shutil.copytree(folder, tmp_path / "my site" / folder.name)
    for site in package.parent, tmp_path / "my site":
        env = {**os.environ, "PYTHONPATH": str(site), "LD_PRELOAD": "libm.so.6"}
        done = run("--", "cat", "/proc/self/maps", env=env)
        assert f"{site}/logitkit/liblogitkit-llama.so" in done.stdout and "/libm.so" in done.stdout
        assert not done.stderr


def test_a_program_that_cannot_run_gives_a_shells_status(tmp_path):
    (tmp_path / "text").write_text("")
    for name, status in ("missing", 127), ("text", 126):
        done = run("--", tmp_path / name)
        assert done.returncode == status and name in done.stderr


def test_only_the_program_is_required():
    done = run("--")
    assert done.returncode == 2 and done.stderr.endswith("required: PROGRAM\n")


def test_a_server_without_libllama_is_run_with_a_word(tmp_path):
    done = run("--", shutil.copy(shutil.which("true"), tmp_path / "llama-server"))
    assert done.returncode == 0 and "is static" in done.stderr


def test_speed_stops_its_server_when_it_is_terminated(tmp_path):
    server, pid = tmp_path / "llama-server", tmp_path / "pid"
    server.write_text(f"#!/bin/sh\necho $$ >'{pid}'\nsleep 1\nkill $PPID\nexec sleep 60\n")
    server.chmod(0o755)
    (tmp_path / "a.gguf").touch()
    env = {**os.environ, "PATH": f"{tmp_path}:{os.defpath}"}
    command = [*COMMAND[:-1], "speed", "--model", tmp_path / "a.gguf"]
    assert subprocess.run(command, env=env, check=False).returncode == 128 + signal.SIGTERM
    assert not Path("/proc", pid.read_text().strip()).exists()
