"""The shared library through ctypes, with NumPy arrays."""

import ctypes
from ctypes import byref, c_double, c_int, c_int32, c_size_t, c_uint64, c_void_p

import numpy as np

_EMPTY = 3  # LK_ERR_EMPTY
_DTYPES = {np.dtype(np.float32): 0, np.dtype(np.float16): 1, np.dtype(np.uint16): 2}  # bf16 as bits
_LISTS = (  # in the order of lk_list_name
    *("bias", "allowed", "stop_tokens", "source", "banned_sequences", "dry_breakers"),
    *("sequence_bias", "exempt_tokens", "begin_suppress_tokens"),
)


class Row(ctypes.Structure):
    _fields_ = (
        ("logits", c_void_p),
        ("count", c_size_t),
        ("dtype", c_int),
        ("allowed", c_void_p),
        ("allowed_words", c_size_t),
    )


class _TokenList(ctypes.Structure):
    _fields_ = (("tokens", c_void_p), ("n", c_size_t), ("lengths", c_void_p), ("values", c_void_p))


class _Logprobs(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("mode", c_int),
        ("top_n", c_size_t),
        ("top_ids", c_void_p),
        ("top_logprobs", c_void_p),
        ("top_count", c_size_t),
        ("rank", c_size_t),
        ("logprob", ctypes.c_float),
    )


class _Watermark(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("key", c_uint64),
        ("context_width", c_size_t),
        ("whole_history", ctypes.c_bool),
    )


class _Evidence(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("scored", c_size_t),
        ("score", c_double),
        ("p_value", c_double),
    )


class EmptyError(Exception):
    """Every token is banned."""


def pointer(array):
    """A pointer that keeps its array alive."""
    return array.ctypes.data_as(c_void_p)


def _ids(tokens):
    return pointer(np.array(tokens, np.int32)), c_size_t(len(tokens))


def _sized(structure, **fields):
    return structure(ctypes.sizeof(structure), **fields)


def detect_watermark(library, tokens, **watermark):
    evidence, watermark = _sized(_Evidence), _sized(_Watermark, **watermark)
    status = library.lk_detect_watermark(byref(watermark), *_ids(tokens), byref(evidence))
    assert status == 0, status
    return evidence


class Sampler:
    """A sampler with a case's preset, parameters, lists and history, for a `with` block."""

    def __init__(self, library, case, seed=0):
        self._library = library
        self._vocab = len(case.row)
        self.handle = c_void_p()
        library.lk_sampler_create(c_size_t(self._vocab), c_uint64(seed), byref(self.handle))
        self._call("lk_sampler_preset", case.preset.encode())
        for name, value in case.params.items():
            self._set(name, value)
        for name, items in case.lists.items():
            self._set_list(name, items)
        self._call("lk_sampler_prompt", *_ids(case.prompt))
        self._call("lk_sampler_accept_n", *_ids(case.output))
        if case.mu is not None:
            self._call("lk_sampler_set_mu", c_double(case.mu))
        self.read(case.row, case.bitmask)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._library.lk_sampler_destroy(self.handle)

    def read(self, logits, bitmask=None):
        """Sets the row that the next steps read."""
        self._arrays = logits, bitmask
        mask = (None, 0) if bitmask is None else (pointer(bitmask), bitmask.size)
        self._row = Row(pointer(logits), logits.size, _DTYPES[logits.dtype], *mask)

    def set_watermark(self, **watermark):
        self._call("lk_sampler_set_watermark", byref(_sized(_Watermark, **watermark)))

    def edited(self):
        """The row after bans and edits, which may leave no token."""
        try:
            return self._floats("lk_edited")
        except EmptyError:
            return np.full(self._vocab, -np.inf, np.float32)

    def distribution(self):
        return self._floats("lk_distribution")

    def survivors(self):
        """True for each survivor, also for one of probability 0."""
        ids, count = np.empty(self._vocab, np.int32), c_size_t()
        self._step("lk_survivors", pointer(ids), None, c_size_t(ids.size), byref(count))
        kept = np.zeros(self._vocab, bool)
        kept[ids[: count.value]] = True
        return kept

    def sample(self, u=None):
        token = c_int32()
        if u is None:
            self._step("lk_sample", byref(token))
        else:
            self._step("lk_sample_at", c_double(u), byref(token))
        return token.value

    def raw_logprob(self):
        """The logprob and the rank of a drawn token."""
        logprobs = _sized(_Logprobs)
        self._step("lk_sample_logprobs", byref(c_int32()), byref(logprobs))
        return logprobs.logprob, logprobs.rank

    def accept(self, token):
        self._call("lk_sampler_accept", c_int32(token))

    def mu(self):
        mu = c_double()
        self._call("lk_sampler_get_mu", byref(mu))
        return mu.value

    def _set(self, name, value):
        param = c_int()
        if self._library.lk_param_find(name.encode(), byref(param)) != 0:
            raise KeyError(name)
        self._call("lk_sampler_set", param, c_double(value))

    def _set_list(self, name, items):
        """`items` are tokens or sequences: in a list, or as the keys of their biases."""
        tokens, lengths, values = list(items), None, None
        if tokens and isinstance(tokens[0], list | tuple):
            lengths = pointer(np.array([len(sequence) for sequence in items], np.uintp))
            tokens = [token for sequence in items for token in sequence]
        if items and isinstance(items, dict):
            values = pointer(np.array(list(items.values()), np.float32))
        ids, _ = _ids(tokens)
        given = _TokenList(ids, len(items), lengths, values)
        self._call("lk_sampler_set_list", _LISTS.index(name), byref(given))

    def _floats(self, function):
        floats = np.empty(self._vocab, np.float32)
        self._step(function, pointer(floats))
        return floats

    def _step(self, function, *arguments):
        self._call(function, byref(self._row), None, *arguments)

    def _call(self, function, *arguments):
        status = getattr(self._library, function)(self.handle, *arguments)
        if status == _EMPTY:
            raise EmptyError
        if status != 0:
            raise RuntimeError(f"{function} failed with status {status}")
