"""A Head's index in the cache, and in a file that the caller names."""

import contextlib
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from small_model import (
    BIAS,
    CHAT,
    SAMPLES,
    STATES,
    UNSEEN,
    WEIGHTS,
    V,
    assert_same_tokens,
)

import logitkit as lk


@pytest.fixture(scope="module")
def head():
    return lk.Head(WEIGHTS, SAMPLES, BIAS)


# ---- The cache


def decode(tokens, position):
    states = STATES[(tokens + position) % len(STATES)]
    return states, states @ WEIGHTS.T


def test_an_index_is_built_once_in_the_users_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "José"))
    with pytest.raises(FileNotFoundError):
        lk.Head.open_or_build(WEIGHTS, None)
    assert lk.Head.open_or_build(WEIGHTS, decode, folder="").built and not [*tmp_path.iterdir()]
    assert lk.Head.open_or_build(WEIGHTS, decode).built
    head = lk.Head.open_or_build(WEIGHTS, None, soft_cap=3)
    assert not head.built
    assert_same_tokens(head, UNSEEN)
    (index,) = (tmp_path / "José/logitkit").iterdir()
    index.write_bytes(flipped(index.read_bytes(), 999))
    assert lk.Head.open_or_build(WEIGHTS, decode, folder=index.parent).built
    assert lk.Head.load(index, WEIGHTS).nbytes == head.nbytes


def test_what_goes_wrong_in_decode_is_raised(tmp_path):
    with pytest.raises(ZeroDivisionError):
        lk.Head.open_or_build(WEIGHTS, lambda *_: 1 / 0, folder=tmp_path)
    with pytest.raises(lk.ArgumentError, match=r"logits must have the shape \(2, 6001\)"):
        lk.Head.open_or_build(WEIGHTS, lambda *_: (STATES[:2],) * 2, folder=tmp_path, batch=2)


# ---- Files


@pytest.fixture
def saved(head, tmp_path):
    head.save(tmp_path / "index")
    return tmp_path / "index"


def test_a_loaded_head_is_the_saved_one_in_place(head, saved):
    loaded = lk.Head.load(str(saved), WEIGHTS, BIAS)
    assert (repr(loaded), saved.stat().st_size) == (repr(head), head.nbytes)
    assert str(saved) in Path("/proc/self/maps").read_text()
    assert_same_tokens(loaded, UNSEEN)


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: b"", "truncated|format"),
        (lambda data: data[:20], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data + b"\n", "damaged"),
        (lambda data: flipped(data, len(data) // 2), "damaged"),
        (lambda data: WEIGHTS.tobytes(), "format"),
    ],
)
def test_a_spoilt_file_names_the_cause(saved, spoil, words):
    saved.write_bytes(spoil(saved.read_bytes()))
    with pytest.raises(lk.ArgumentError, match=f"cannot load '.*index': .*({words})"):
        lk.Head.load(saved, WEIGHTS, BIAS)


def test_another_file_or_other_weights_name_the_cause(saved):
    changed = WEIGHTS.copy()
    changed[4000, 70] += 0.01
    for others in ((changed, BIAS), (WEIGHTS, None), (WEIGHTS[1:], BIAS[1:])):
        with pytest.raises(lk.ArgumentError, match="other weights or another bias"):
            lk.Head.load(saved, *others)
    with pytest.raises(FileNotFoundError, match="missing"):
        lk.Head.load(saved.with_name("missing"), WEIGHTS)
    with pytest.raises(lk.ArgumentError, match="not a regular file"):
        lk.Head.load(saved.parent, WEIGHTS)


def test_saving_over_a_loaded_file_harms_nobody(saved):
    loaded, link = lk.Head.load(saved, WEIGHTS, BIAS), saved.with_name("link")
    saved.chmod(0o640)
    link.symlink_to(saved)
    loaded.save(saved)
    lk.Head(WEIGHTS[:10], None).save(link)
    assert_same_tokens(loaded, UNSEEN)
    assert lk.Head.load(saved, WEIGHTS[:10]).vocab == 10
    assert saved.stat().st_mode & 0o777 == 0o640


def test_a_loaded_file_that_is_cut_is_an_error_and_no_crash(saved):
    row = lk.Head.load(saved, WEIGHTS, BIAS).row(UNSEEN[0])
    saved.write_bytes(b"")
    with pytest.raises(lk.Error, match="load it again"):
        lk.Sampler(V, **CHAT).sample(row)


@contextlib.contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_save_that_fails_leaves_the_old_file_and_no_other(head, saved):
    saved.write_bytes(b"old")
    with pytest.raises(OSError, match=r"too large: '.*index'"), files_limited_to(1000):
        head.save(saved)
    with pytest.raises(FileNotFoundError, match="missing/index"):
        head.save(saved.parent / "missing" / "index")
    with pytest.raises(lk.ArgumentError, match="not a regular file"):
        head.save(saved.parent)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (b"old", [saved])


def test_the_next_save_removes_the_draft_of_a_process_that_was_killed(head, saved):
    script = """if True:
        import resource, signal, sys, numpy, logitkit
        head = logitkit.Head(numpy.ones((70, 8), "f"), None)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        head.save(sys.argv[1])"""
    assert subprocess.run([sys.executable, "-c", script, saved]).returncode == -signal.SIGXFSZ
    assert len(list(saved.parent.iterdir())) == 2 and lk.Head.load(saved, WEIGHTS, BIAS)
    head.save(saved)
    assert list(saved.parent.iterdir()) == [saved]
