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

from logitkit._core import lib

from .._binding.errors import UnsupportedError
from .._sampling.head import Head, HeadRow
from .._sampling.sampler import Sampler
from ._deferred import Operation, Pending, pending
from ._sample_states import decoding

# Without head=True, these are the least that can gain.
_LEAST_SHARE = 0.04  # of the model's weights
_LEAST_WEIGHTS = 4_000_000
_LEAST_TOKENS = 4  # of a call, which spends one matrix multiplication to see if the weights changed

# The model's own LM head wins when a step's rows together score more of the vocabulary than this.
_SHARE_THAT_GAINS = 0.5

# What an index costs: so many of the model's steps for its sample states, and so many of the LM
# head's multiplications to build it.
_STEPS_TO_BUILD, _PRODUCTS_TO_BUILD = 130, 150


class NoGainError(Exception):
    """Says why the model's own LM head is to be run."""


@dataclass
class _Record:
    """What is known of one LM head, for its weights as they were last seen."""

    version: tuple[Any, ...]
    share: float
    changes: int = 0  # of its weights, in this process
    steps: int = 0  # that an index could have sped up
    has_looked: bool = False  # in the cache
    head: Head | None = None
    serves: tuple[Any, ...] = ()  # the bias and operations that `head` was made for
    projection: bytes = b""
    failure: str = ""

    @property
    def is_in_training(self) -> bool:
        """One change may be a conversion or a merge."""
        return self.changes > 1


_records: weakref.WeakKeyDictionary[Any, _Record] = weakref.WeakKeyDictionary()
_locks: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()  # one for each layer
os.register_at_fork(after_in_child=_locks.clear)  # the threads that held them are gone


def explain(reason: object) -> None:
    warnings.warn(f"head=True gains nothing here: {reason}", stacklevel=1)


def release(model: Any) -> None:
    """Lets go of the index, and with it of weights that the model may since have replaced."""
    for each in model.modules():
        _records.pop(each, None)


class Skipper:
    """Gives one call its rows from the hidden states. It raises NoGainError if it never could."""

    def __init__(self, model: Any, config: Any, room: int, insists: bool) -> None:
        self._model, self._config, self._insists = model, config, insists
        self._layer = layer = _plain_layer(model)
        self._lock = _locks.setdefault(layer, threading.Lock())
        self.vocab: int = layer.out_features
        if config.return_dict_in_generate and (config.output_logits or config.output_scores):
            raise NoGainError("output_logits and output_scores need whole rows")
        if config.compile_config is not None:
            raise NoGainError("the model is compiled")
        if not insists and (layer.weight.numel() < _LEAST_WEIGHTS or room < _LEAST_TOKENS):
            raise NoGainError("there is too little to gain")
        self._record: _Record | None = None
        self._has_explained = False
        self._latest: list[HeadRow] = []
        self._credit = 2.0  # in whole rows: how much more it may score before it gives way

    def prepare(self, samplers: list[Sampler], is_masked: bool) -> None:
        """Builds no index for a call that could not use it."""
        # A mask may make any settings pay, so then only the size of the batch can rule it out.
        judged = [Sampler(self.vocab, seed=0, temperature=0)] if is_masked else samplers
        if not all(Head.pays(each, len(samplers)) for each in judged):
            raise NoGainError(
                f"for these settings and {len(samplers)} rows, whole rows are quicker"
            )
        with self._lock:
            self._record = record = _record_of(self._model, self._layer)
        if record.failure or (not self._insists and record.share < _LEAST_SHARE):
            raise NoGainError(record.failure or "the LM head is too small a part of the model")

    def rows(self, logits: torch.Tensor) -> list[HeadRow] | None:
        """None if this step must use the real logits."""
        if self._latest:
            self._credit += _SHARE_THAT_GAINS - sum(row.scored for row in self._latest) / self.vocab
            self._latest = []
        if self._credit < 0:
            return None
        unseen = pending(logits)
        try:
            if unseen is None or unseen.hidden.ndim != 2:
                raise NoGainError("the model does more after its head than scale, cap or bias it")
            with self._lock:
                head = self._head(unseen)
        except NoGainError as reason:
            if self._insists and not self._has_explained:
                explain(reason)
            self._has_explained = True
            return None
        self._latest = head.rows(unseen.hidden.float().numpy(force=True))
        return self._latest

    def forget(self) -> None:
        """The weights have changed in the middle of the call."""
        with self._lock:
            self._record = _renew(self._model, self._layer)

    def _head(self, unseen: Pending) -> Head:
        record, operations = self._record, unseen.operations
        assert record is not None
        if operations[-1:] == (("to", torch.float32),):
            operations = operations[:-1]
        wanted = operations, None if unseen.bias is None else hash(_bytes(unseen.bias))
        if record.head and record.serves == wanted:
            return record.head
        if record.head:
            record = self._record = _renew(self._model, self._layer)
        # Building once the steps so far would have paid for it never loses more than its own cost.
        record.steps += 1
        has_paid = record.steps >= _STEPS_TO_BUILD / record.share + _PRODUCTS_TO_BUILD
        builds = has_paid or (self._insists and not record.is_in_training)
        if not record.failure and (builds or not (record.has_looked or record.is_in_training)):
            record.has_looked = True
            try:
                record.head = self._open(unseen.bias, operations, builds, record.is_in_training)
                record.serves, record.projection = wanted, _projection(self._layer)
            except FileNotFoundError:
                pass
            except Exception as error:  # whatever the model's code raised, it can do without us
                record.failure = f"its index could not be built ({error!r})"
        if record.head is None:
            raise NoGainError(record.failure or "its weights keep changing, so an index must wait")
        return record.head

    def _open(
        self, bias: Any, operations: tuple[Operation, ...], builds: bool, in_memory: bool
    ) -> Head:
        weight = self._layer.weight
        options: dict[str, Any] = {
            "bias": None if bias is None else bias.detach().flatten().float().clone(),
            "folder": "" if in_memory else None,
            "rounding": weight.dtype,
            "transform": functools.partial(_replay, weight.dtype, operations)
            if operations
            else None,
        }
        if not builds:
            return _on_torchs_threads(weight, None, options)
        texts = lib.LK_HEAD_TEXT_LENGTH
        about = {"desc": "logitkit: indexing the LM head", "leave": False, "delay": 2}
        with (
            decoding(self._model, self._config) as decode,
            logging.tqdm(total=2 * texts, bar_format="{l_bar}{bar}|", **about) as bar,
        ):
            shown = [0.0]

            def show(done: float) -> None:
                bar.update(done - shown[0])
                shown[0] = done

            def decode_and_show(tokens: Any, position: int) -> Any:
                show(position)
                return decode(tokens, position)

            options["progress"] = lambda done: show(texts * (1 + done))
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
        raise NoGainError("the model's head is not a plain Linear")
    # Each of these would see logits that hold no numbers, or would bypass our copy of the model.
    parts = path.split(".")
    for each in (model.get_submodule(".".join(parts[:n])) for n in range(len(parts) + 1)):
        if (
            each._forward_hooks
            or each._compiled_call_impl
            or "forward" in vars(each)
            or layer._forward_pre_hooks
        ):
            raise NoGainError("the model or its head has hooks, is compiled or has a new forward")
    weight = layer.weight
    is_float = weight.dtype in (torch.float32, torch.bfloat16, torch.float16)
    if type(weight) is not torch.nn.Parameter or not (is_float and weight.is_cpu):
        _records.pop(layer, None)  # it would keep the former weights alive
        raise NoGainError("the model's head is quantised, or is not on the CPU")
    if torch.is_autocast_enabled("cpu") or not weight.is_contiguous():
        raise NoGainError("the model's head is under autocast, or its weights are not in rows")
    return layer


def _version(layer: torch.nn.Linear) -> tuple[Any, ...]:
    weight = layer.weight
    return weight.data_ptr(), weight.dtype, weight.shape, weight.is_inference() or weight._version


def _bytes(tensor: torch.Tensor) -> bytes:
    return bytes(tensor.float().numpy(force=True).tobytes())


def _projection(layer: torch.nn.Linear) -> bytes:
    """PyTorch does not count a write through `.data`, but a fixed random state's row shows it."""
    state = np.random.default_rng(0).standard_normal((1, layer.in_features), np.float32)
    weight = layer.weight.detach()
    return _bytes(torch.nn.functional.linear(torch.from_numpy(state).to(weight.dtype), weight))


def _record_of(model: Any, layer: torch.nn.Linear) -> _Record:
    record = _records.get(layer)
    if record and record.head:  # a write may have left the values as they were
        if record.version[:-1] == _version(layer)[:-1] and record.projection == _projection(layer):
            return record
    elif record and record.version == _version(layer):
        return record
    return _renew(model, layer)


def _renew(model: Any, layer: torch.nn.Linear) -> _Record:
    """Each step multiplies by the weights of the decoder's layers, and only looks embeddings up."""
    if former := _records.get(layer):
        share, changes = former.share, former.changes + 1
    else:
        parts = {*model.get_decoder().modules(), layer}
        own = (
            each.parameters(recurse=False)
            for each in parts
            if not isinstance(each, torch.nn.Embedding)
        )
        share, changes = layer.weight.numel() / sum(it.numel() for each in own for it in each), 0
    _records[layer] = _Record(_version(layer), share, changes)
    return _records[layer]
