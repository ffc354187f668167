"""Whether a call skips its model's LM head, and when the index for that is opened or built."""

import contextlib
import functools
import os
import threading
import warnings
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers.utils import logging

from .._binding.c import lib
from .._binding.errors import UnsupportedError
from .._sampling.head import Head
from .._sampling.head_rows import HeadRow
from .._sampling.sampler import Sampler
from ._deferred import Operation, Pending, pending
from ._sample_states import decoding

# Without head=True, the LM head is skipped only from these sizes up.
_LEAST_SHARE = 0.04  # of the decoder's weights
_LEAST_WEIGHTS = 4_000_000
_LEAST_TOKENS = 4  # of a call, which spends one matrix multiplication to see if the weights changed

# The model's own LM head is faster if a step computes more than this share of one row's logits.
_BREAK_EVEN_SHARE = 0.5

# What an index costs: so many of the model's steps for its sample states, and so many of the LM
# head's multiplications to build it.
_STEPS_TO_BUILD, _MATMULS_TO_BUILD = 130, 150


class CannotSkipError(Exception):
    """Says why the model's own LM head is to be run."""


@dataclass
class _Record:
    """What is known of one LM head, for its weights as they were last seen."""

    version: tuple[Any, ...]
    share: float  # of the decoder's weights
    changes: int = 0  # of its weights, in this process
    steps: int = 0  # that an index could have sped up
    has_tried_cache: bool = False
    head: Head | None = None
    made_for: tuple[Any, ...] = ()  # the bias and operations that `head` was made for
    fingerprint: bytes = b""
    failure: str = ""

    @property
    def is_in_training(self) -> bool:
        """One change may be a conversion or a merge."""
        return self.changes > 1


_records: weakref.WeakKeyDictionary[Any, _Record] = weakref.WeakKeyDictionary()
_locks: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()  # one for each layer
os.register_at_fork(after_in_child=_locks.clear)  # the threads that held them are gone


def warn_not_skipped(reason: object) -> None:
    warnings.warn(f"head=True cannot skip the LM head here: {reason}", stacklevel=1)


def release(model: Any) -> None:
    """Lets go of the index, and with it of weights that the model may since have replaced."""
    for each in model.modules():
        _records.pop(each, None)


class Skipper:
    """Gives one call its rows from hidden states. It raises CannotSkipError if it never could."""

    def __init__(self, model: Any, config: Any, new_tokens: int, was_asked: bool) -> None:
        self._model, self._config, self._was_asked = model, config, was_asked
        self._layer = layer = _plain_layer(model)
        self._lock = _locks.setdefault(layer, threading.Lock())
        # Not out_features, which transformers 5.0 leaves as it was when it resizes tied weights.
        self.vocab: int = len(layer.weight)
        if config.return_dict_in_generate and (config.output_logits or config.output_scores):
            raise CannotSkipError("output_logits and output_scores need all the logits")
        if config.compile_config is not None:
            raise CannotSkipError("the model is compiled")
        if not was_asked and (layer.weight.numel() < _LEAST_WEIGHTS or new_tokens < _LEAST_TOKENS):
            raise CannotSkipError("there is too little to gain")
        self._record: _Record | None = None
        self._has_warned = False
        self._latest: list[HeadRow] = []
        self._credit = 2.0  # in rows: how far the steps may go past break-even before we give up

    def prepare(self, samplers: list[Sampler], is_masked: bool) -> None:
        """Raises if these samplers would not gain, so that no index is built in vain."""
        # A mask may make any settings pay, so then only the size of the batch can rule it out.
        judged = [Sampler(self.vocab, seed=0, temperature=0)] if is_masked else samplers
        if not all(Head.pays(each, len(samplers)) for each in judged):
            rows = len(samplers)
            raise CannotSkipError(f"it would be slower, for these settings and {rows} rows")
        with self._lock:
            self._record = record = _record_of(self._model, self._layer)
        if record.failure or (not self._was_asked and record.share < _LEAST_SHARE):
            raise CannotSkipError(record.failure or "it is too small a part of the model")

    def rows(self, logits: torch.Tensor) -> list[HeadRow] | None:
        """None if this step must use the real logits."""
        if self._latest:
            self._credit += _BREAK_EVEN_SHARE - sum(row.scored for row in self._latest) / self.vocab
            self._latest = []
        if self._credit < 0:
            return None
        deferred = pending(logits)
        try:
            if deferred is None or deferred.hidden.ndim != 2:
                raise CannotSkipError("the model does more than scale, cap or bias its logits")
            with self._lock:
                head = self._head(deferred)
        except CannotSkipError as reason:
            if self._was_asked and not self._has_warned:
                warn_not_skipped(reason)
            self._has_warned = True
            return None
        self._latest = head.rows(deferred.hidden.float().numpy(force=True))
        return self._latest

    def weights_changed(self) -> None:
        with self._lock:
            self._record = _renew(self._model, self._layer)

    def _head(self, deferred: Pending) -> Head:
        record, operations = self._record, deferred.operations
        assert record is not None
        if operations[-1:] == (("to", torch.float32),):
            operations = operations[:-1]
        wanted = operations, None if deferred.bias is None else hash(_bytes(deferred.bias))
        if record.head and record.made_for == wanted:
            return record.head
        if record.head:
            record = self._record = _renew(self._model, self._layer)
        # Build once an index would have saved its own cost, so a short run never waits for one.
        record.steps += 1
        has_paid = record.steps >= _STEPS_TO_BUILD / record.share + _MATMULS_TO_BUILD
        builds = has_paid or (self._was_asked and not record.is_in_training)
        if not record.failure and (builds or not (record.has_tried_cache or record.is_in_training)):
            record.has_tried_cache = True
            try:
                record.head = self._open(deferred.bias, operations, builds, record.is_in_training)
                record.made_for, record.fingerprint = wanted, _fingerprint(self._layer)
            except FileNotFoundError:
                pass
            except Exception as error:  # whatever the model's code raised, it can do without us
                record.failure = f"its index could not be built ({error!r})"
        if record.head is None:
            must_wait = "its weights keep changing, so an index must wait"
            raise CannotSkipError(record.failure or must_wait)
        return record.head

    def _open(self, bias: Any, operations: Any, builds: bool, in_memory: bool) -> Head:
        weight = self._layer.weight
        options: dict[str, Any] = {
            "bias": None if bias is None else bias.detach().flatten().float().clone(),
            "folder": "" if in_memory else None,
            "rounding": weight.dtype,
        }
        if operations:
            options["transform"] = functools.partial(_replay, weight.dtype, operations)
        if not builds:
            return _on_torchs_threads(weight, None, options)
        about = {"desc": "logitkit: indexing the LM head", "leave": False, "delay": 2}
        with (
            decoding(self._model, self._config) as decode,
            logging.tqdm(total=2, bar_format="{l_bar}{bar}|", **about) as bar,
        ):
            shown = 0.0  # from 0 to 1 while the model writes, and on to 2 during the build

            def show(done: float) -> None:
                nonlocal shown
                bar.update(done - shown)
                shown = done

            def decode_and_show(tokens: Any, position: int) -> Any:
                show(position / lib.LK_HEAD_TEXT_LENGTH)
                return decode(tokens, position)

            options["progress"] = lambda done: show(1 + done)
            return _on_torchs_threads(weight, decode_and_show, options)


def _on_torchs_threads(weight: Any, decode: Any, options: dict[str, Any]) -> Head:
    with contextlib.suppress(UnsupportedError):  # from a build of ours that has no threads
        return Head.open_or_build(weight, decode, threads=torch.get_num_threads(), **options)
    return Head.open_or_build(weight, decode, **options)


def _replay(dtype: torch.dtype, operations: tuple[Operation, ...], values: Any) -> Any:
    """PyTorch's own functions, so that each rounding is the model's."""
    logits = torch.from_numpy(values).to(dtype)
    for name, *arguments in operations:
        logits = getattr(logits, name)(*arguments)
    return logits.float().numpy()


def _plain_layer(model: Any) -> torch.nn.Linear:
    """The model's LM head, if it is a matrix multiplication that ours equals."""
    try:
        layer = model.get_output_embeddings()
    except (AttributeError, NotImplementedError):
        layer = None
    path = next((name for name, each in model.named_modules() if each is layer), None)
    if path is None or type(layer) is not torch.nn.Linear:
        raise CannotSkipError("it is not a plain torch.nn.Linear")
    # Each of these would see logits that hold no numbers, or would bypass our copy of the model.
    parts = path.split(".")
    for each in (model.get_submodule(".".join(parts[:n])) for n in range(len(parts) + 1)):
        has_hooks = each._forward_hooks or layer._forward_pre_hooks
        if has_hooks or each._compiled_call_impl or "forward" in vars(each):
            raise CannotSkipError(
                "the model or its LM head has hooks or a new forward, or is compiled"
            )
    weight = layer.weight
    is_float = weight.dtype in (torch.float32, torch.bfloat16, torch.float16)
    if type(weight) is not torch.nn.Parameter or not (is_float and weight.is_cpu):
        _records.pop(layer, None)  # it would keep the former weights alive
        raise CannotSkipError("it is quantised, or is not on the CPU")
    if torch.is_autocast_enabled("cpu") or not weight.is_contiguous():
        raise CannotSkipError("it is under autocast, or its weights are not contiguous")
    return layer


def _version(layer: torch.nn.Linear) -> tuple[Any, ...]:
    weight = layer.weight
    return weight.data_ptr(), weight.dtype, weight.shape, weight.is_inference() or weight._version


def _bytes(tensor: torch.Tensor) -> bytes:
    return bytes(tensor.float().numpy(force=True).tobytes())


def _fingerprint(layer: torch.nn.Linear) -> bytes:
    """The logits of a fixed random state. They show even a write through `.data`."""
    weight = layer.weight.detach()
    state = np.random.default_rng(0).standard_normal((1, weight.shape[1]), np.float32)
    return _bytes(torch.nn.functional.linear(torch.from_numpy(state).to(weight.dtype), weight))


def _record_of(model: Any, layer: torch.nn.Linear) -> _Record:
    """The layer's record, or a new one if its weights have changed since that was made."""
    record, version = _records.get(layer), _version(layer)
    if record and record.head:  # a write may have left the values as they were
        is_current = record.version[:-1] == version[:-1]
        is_current = is_current and record.fingerprint == _fingerprint(layer)
    else:
        is_current = record is not None and record.version == version
    return record if record and is_current else _renew(model, layer)


def _renew(model: Any, layer: torch.nn.Linear) -> _Record:
    if former := _records.get(layer):
        share, changes = former.share, former.changes + 1
    else:
        parts = {*model.get_decoder().modules(), layer}
        multiplied = [each for each in parts if not isinstance(each, torch.nn.Embedding)]
        total = sum(it.numel() for each in multiplied for it in each.parameters(recurse=False))
        share, changes = layer.weight.numel() / total, 0
    _records[layer] = _Record(_version(layer), share, changes)
    return _records[layer]
