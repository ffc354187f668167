"""Makes a Llama of llama-cpp-python sample with logitkit. See docs/llama-cpp-python.md."""

import inspect
import math
import weakref
from typing import Any

import llama_cpp
import numpy as np

from ._binding.arrays import Floats
from ._binding.errors import ArgumentError, UnsupportedError
from ._config.requests import settings_from_request
from ._sampling.sampler import Sampler

__all__ = ["disable", "enable"]

_AS_IN_A_REQUEST = ("top_k", "top_p", "min_p", "typical_p")
_PENALTIES = ("repeat_penalty", "frequency_penalty", "presence_penalty")
_MIROSTAT = ("mirostat_mode", "mirostat_tau", "mirostat_eta")
_IGNORED = ("tfs_z", "penalize_nl")  # by Llama too
_KNOWN = {"self", "temp", "logits_processor", "grammar"}.union(
    _AS_IN_A_REQUEST, _PENALTIES, _MIROSTAT, _IGNORED
)

_CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


def enable(llm: Any) -> None:
    """Makes every later completion, chat and `generate` of this Llama use our sampler."""
    if not isinstance(llm, llama_cpp.Llama):
        raise TypeError(f"llm must be a llama_cpp.Llama, not {type(llm).__name__}")
    stock = getattr(type(llm), "_init_sampler", None)
    # A setting that we did not know would be ignored without a word.
    if stock is None or inspect.signature(stock).parameters.keys() != _KNOWN:
        raise UnsupportedError(
            f"llama-cpp-python {llama_cpp.__version__} has other sampling settings than 0.3.38, "
            "which logitkit fits"
        )
    model = weakref.proxy(llm)  # a cycle would keep the weights in memory after `del llm`

    def init_sampler(**given: Any) -> Any:
        asked = inspect.signature(stock).bind(model, **given)
        asked.apply_defaults()
        try:
            return _Completion(model, asked.arguments)
        except ArgumentError:  # such as a repeat_penalty of 0, which llama.cpp takes
            return stock(model, **given)

    llm._init_sampler = init_sampler


def disable(llm: Any) -> None:
    """Undoes `enable`, if it was called."""
    vars(llm).pop("_init_sampler", None)


def _settings(llm: Any, asked: dict[str, Any]) -> dict[str, Any]:
    """What Llama's chain does. Unlike llama-server's, it keeps its penalties under mirostat."""
    request = {name: asked[name] for name in _PENALTIES}
    request |= {"repeat_last_n": max(llm.last_n_tokens_size, 0), "seed": llm._seed % 2**32}
    mode, tau, eta = (asked[name] for name in _MIROSTAT)
    mirostat = asked["temp"] > 0 and mode in (1, 2)
    if asked["temp"] == 0:  # no cut runs, and typical_p could drop the best token
        request |= {"samplers": ["penalties", "temperature"], "temperature": 0}
    elif asked["temp"] < 0 or mirostat:
        request["samplers"] = ["penalties"]
    else:
        request |= {name: asked[name] for name in _AS_IN_A_REQUEST}
        request["temperature"] = asked["temp"]
    settings = settings_from_request(request, "llama.cpp")
    if mirostat:
        settings |= {"mirostat": mode, "mirostat_tau": tau, "mirostat_eta": eta}
    return settings


class _Completion:
    """Stands in for Llama's chain of samplers. As there, the penalties do not see the prompt."""

    def __init__(self, llm: Any, asked: dict[str, Any]) -> None:
        self._llm = llm
        self._sampler = Sampler(llm.n_vocab(), **_settings(llm, asked))
        self._greedy = asked["temp"] == 0
        self._processors = asked["logits_processor"] or ()
        self._grammar = _Grammar(llm, asked["grammar"]) if asked["grammar"] else None

    def sample(self, context: Any, index: int = -1) -> int:
        pointer = llama_cpp.llama_get_logits_ith(context.ctx, index)
        if not pointer:
            raise ArgumentError(f"output {index} has no logits")
        logits = np.ctypeslib.as_array(pointer, (self._sampler.vocab,))
        if self._processors:
            logits = logits.copy()  # llama.cpp's own row may serve the next completion too
            for processor in self._processors:
                logits[:] = processor(self._llm._input_ids, logits)
        if self._grammar is None:
            return self._sampler.sample(logits, accept=True)

        # To ask the grammar about every token is slow, and needless if it allows the best one.
        token = self._sampler.sample(logits) if self._greedy else None
        if token is None or not self._grammar.allows(token):
            token = self._sampler.sample(self._grammar.masked(logits))
        self._sampler.accept(token)
        self._grammar.accept(token)
        return token


class _Grammar:
    """llama.cpp's own, alone in a chain."""

    def __init__(self, llm: Any, grammar: Any) -> None:
        self._chain = llama_cpp._internals.LlamaSampler()
        self._link = llama_cpp.llama_sampler_init_grammar(
            llm._model.vocab, grammar._grammar.encode(), grammar._root.encode()
        )
        if not self._link:
            raise ValueError("llama.cpp cannot parse the grammar")
        llama_cpp.llama_sampler_chain_add(self._chain.sampler, self._link)  # which frees it
        self._ids = np.arange(llm.n_vocab(), dtype=np.int32)

    def _applied(self, ids: Any, logits: Any) -> Floats:
        candidates = np.zeros(len(ids), _CANDIDATE)
        candidates["id"], candidates["logit"] = ids, logits
        data = candidates.ctypes.data_as(llama_cpp.llama_token_data_p)
        array = llama_cpp.llama_token_data_array(data, len(ids), -1, False)
        llama_cpp.llama_sampler_apply(self._link, array)
        return np.ascontiguousarray(candidates["logit"])

    def masked(self, logits: Floats) -> Floats:
        return self._applied(self._ids, logits)

    def allows(self, token: int) -> bool:
        return bool(self._applied([token], 0)[0] > -math.inf)

    def accept(self, token: int) -> None:
        self._chain.accept(token)
