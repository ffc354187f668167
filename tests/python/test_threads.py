import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import noise

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

V = 50_000
LOGITS = noise(8, V)


def in_threads(work, count=4):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, range(count)))


def holds_in_a_child(condition):
    if (pid := os.fork()) == 0:
        try:
            signal.alarm(60)
            os._exit(0 if condition() else 1)
        finally:
            os._exit(2)
    return os.waitpid(pid, 0)[1] == 0


def test_the_gil_is_released_during_a_step():
    logits, sampler = noise(lk.MAX_VOCAB), lk.Sampler(lk.MAX_VOCAB, top_p=0.9)
    sampler.sample(logits)
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # now only a call that lets go of the GIL lets `other` run
    try:
        other.start()
        go.set()
        assert any(sampler.sample(logits) >= 0 and ran for _ in range(200))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_samplers_in_threads_do_not_disturb_each_other():
    def generate(stream):
        sampler = lk.Sampler(V - stream, seed=1, stream=stream, top_p=0.9, presence_penalty=1)
        return [sampler.sample(LOGITS[i % 8], accept=True) for i in range(100)]

    assert in_threads(generate) == [generate(stream) for stream in range(4)]


def test_threads_that_share_a_sampler_take_turns():
    def generate(sampler, steps):
        return [sampler.sample(LOGITS[0], accept=True) for _ in range(steps)]

    shared = lk.Sampler(V, seed=1, top_p=0.9, no_repeat_ngram_size=1, dry_multiplier=1)
    expected = generate(shared.copy(), 400)
    drawn = in_threads(lambda _: generate(shared, 100))
    assert sorted(np.concatenate(drawn)) == sorted(expected)


def test_batches_copies_and_settings_on_shared_samplers_neither_crash_nor_deadlock():
    samplers = [lk.Sampler(V, top_k=40) for _ in range(8)]
    pools = [lk.Pool(V), lk.Pool(V)]

    def work(index):
        for step in range(50):
            order = samplers[:: 1 if index % 2 else -1]
            assert (pools[index // 2].sample(order, LOGITS, accept=True) >= 0).all()
            order[0].copy_from(order[-1])
            order[0].set(source=range(step * 100), source_ngram_size=2)
        return True

    assert all(in_threads(work))


def test_sampling_and_batches_work_after_a_fork():
    def draw(pool):
        samplers = [lk.Sampler(V, seed=row, top_p=0.9) for row in range(8)]
        return pool.sample(samplers, LOGITS).tolist(), samplers[0].sample(LOGITS[0])

    pool = lk.Pool(V, threads=2)
    expected = draw(pool)
    assert holds_in_a_child(lambda: draw(pool) == draw(lk.Pool(V, threads=2)) == expected)


def test_a_sampler_that_was_in_use_at_a_fork_is_an_error_and_not_a_hang():
    sampler, entered, leave = lk.Sampler(V), threading.Event(), threading.Event()

    def slow_ids():
        entered.set()
        leave.wait()
        yield 1

    def refuses():
        with pytest.raises(lk.Error, match="when the process forked"):
            sampler.sample(LOGITS[0])
        return True

    user = threading.Thread(target=lambda: sampler.set(stop_tokens=slow_ids()))
    user.start()
    entered.wait()
    refused = holds_in_a_child(refuses)
    leave.set()
    user.join()
    assert refused
    assert sampler.stop_tokens == (1,)


def test_openmp_is_loaded_only_for_a_pool():
    script = """
import logitkit, pathlib
loaded = lambda: "omp.so" in pathlib.Path("/proc/self/maps").read_text()
logitkit.Sampler(2).sample([1, 2])
assert not loaded()
logitkit.Pool(2)
assert loaded()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
