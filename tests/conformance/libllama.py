"""libllama's samplers through ctypes. They need no model."""

import ctypes
from ctypes import byref, c_bool, c_float, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from dataclasses import dataclass

import numpy as np

from .judge import State
from .ours import pointer

TOKEN_DATA = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])
LOGIT_BIAS = np.dtype([("token", np.int32), ("bias", np.float32)])

# llama_sampler_init_dry takes breakers as text, and so needs a model's vocabulary. This entry
# makes the same sampler from token sequences, in a std::vector<std::vector<llama_token>>.
_DRY_FROM_TOKENS = "_Z30llama_sampler_init_dry_testingiffiiRKSt6vectorIS_IiSaIiEESaIS1_EE"

_INITS = {
    "logit_bias": (c_int32, c_int32, c_void_p),
    "penalties": (c_int32, c_float, c_float, c_float),
    "dry": (c_void_p, c_int32, c_float, c_float, c_int32, c_int32, c_void_p, c_size_t),
    "top_n_sigma": (c_float,),
    "top_k": (c_int32,),
    "typical": (c_float, c_size_t),
    "top_p": (c_float, c_size_t),
    "min_p": (c_float, c_size_t),
    "xtc": (c_float, c_float, c_size_t, c_uint32),
    "temp_ext": (c_float, c_float, c_float),
    "mirostat": (c_int32, c_uint32, c_float, c_float, c_int32),
    "mirostat_v2": (c_uint32, c_float, c_float),
    "adaptive_p": (c_float, c_float, c_uint32),
    "dist": (c_uint32,),
}


class _Array(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t), ("selected", c_int64), ("sorted", c_bool))


@dataclass
class Candidates(State):
    """A llama_token_data_array. Banned tokens stay in it, at -inf."""

    data: np.ndarray
    is_sorted: bool = False
    selected: int = -1

    @classmethod
    def of_row(cls, row):
        data = np.zeros(len(row), TOKEN_DATA)
        data["id"], data["logit"] = np.arange(len(row)), row
        return cls(row, data)

    def replaced(self, data, is_sorted, selected=-1):
        logits = np.full_like(self.logits, -np.inf)
        logits[data["id"]] = data["logit"]
        return Candidates(logits, data, is_sorted, selected)


class Library:
    def __init__(self, prefix):
        self._library = ctypes.CDLL(str(prefix / "lib" / "libllama.so"))

    def sampler(self, name, *arguments):
        return self._init(f"llama_sampler_init_{name}", _INITS[name], arguments)

    def dry(self, context, settings, breakers):
        """`settings` are the multiplier, the base, the allowed length and the window."""
        if not breakers or settings[-1] == 0:  # that entry crashes on a sampler that is off
            return self.sampler("dry", None, context, *settings, None, 0)
        sequences = [np.array(breaker, np.int32) for breaker in breakers]
        vectors = np.array([_vector(sequence) for sequence in sequences], np.uintp)
        outer = pointer(np.array(_vector(vectors), np.uintp))
        types = (c_int32, c_float, c_float, c_int32, c_int32, c_void_p)
        return self._init(_DRY_FROM_TOKENS, types, (context, *settings, outer))

    def _init(self, symbol, types, arguments):
        function = getattr(self._library, symbol)
        function.argtypes, function.restype = types, c_void_p
        return _Sampler(self._library, c_void_p(function(*arguments)))


def _vector(array):
    """A std::vector's three pointers: its start, its end, and the end of its room."""
    start = array.ctypes.data
    return start, start + array.nbytes, start + array.nbytes


class _Sampler:
    def __init__(self, library, handle):
        self._library, self._handle = library, handle

    def __del__(self):
        self._library.llama_sampler_free(self._handle)

    def accept(self, tokens):
        for token in tokens:
            self._library.llama_sampler_accept(self._handle, token)

    def apply(self, candidates):
        data = candidates.data.copy()
        array = _Array(pointer(data), len(data), -1, candidates.is_sorted)
        self._library.llama_sampler_apply(self._handle, byref(array))
        first = (array.data - data.ctypes.data) // TOKEN_DATA.itemsize  # XTC moves the start
        return candidates.replaced(data[first : first + array.size], array.sorted, array.selected)
