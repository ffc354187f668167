"""The Head of a transformers model: whether it can have one, and its index, built once."""

import contextlib
import copy
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig, GenerationMixin

from logitkit._core import lib

from .._binding.errors import Error, UnsupportedError
from .._sampling.head import Decode, Head
from ._deferred import states_behind, with_deferred_head
from ._drawing import MakeSamplers, choosing


class NoGainError(Exception):
    """Says why the model's own product is to be used."""


@dataclass(frozen=True)
class _Entry:
    fingerprint: tuple[Any, ...]
    head: Head | str  # or the reason that there is none


_entries: weakref.WeakKeyDictionary[Any, _Entry] = weakref.WeakKeyDictionary()
_building = threading.Lock()


def head_for(model: Any, make_samplers: MakeSamplers, processors: list[Any], config: Any) -> Head:
    """Builds no index for a call that could not use it."""
    layer = _plain_layer(model)
    if processors or (
        config.return_dict_in_generate and (config.output_logits or config.output_scores)
    ):
        raise NoGainError("logits processors, output_logits and output_scores need whole rows")
    samplers = make_samplers(layer.out_features)
    if not all(Head.pays(sampler, len(samplers)) for sampler in samplers):
        raise NoGainError(
            f"for these settings and {len(samplers)} rows, the whole rows are quicker"
        )
    return _head_of(model, layer)


def _plain_layer(model: Any) -> torch.nn.Linear:
    """The model's head, if it is a product that ours equals."""
    layer = model.get_output_embeddings()
    is_wrapped = layer is not None and (
        layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer)
    )
    if type(layer) is not torch.nn.Linear or is_wrapped:
        raise NoGainError("the model's head is not a plain Linear without hooks")
    weight = layer.weight
    if not weight.is_cpu or weight.dtype is not torch.float32:
        _entries.pop(layer, None)  # it would keep the former weights alive
    if type(weight) is not torch.nn.Parameter or not weight.is_cpu:
        raise NoGainError("the model's head is quantised, or is not on the CPU")
    # Rounding the logits to 16 bits makes ties, which ours would break otherwise.
    if weight.dtype is not torch.float32 or torch.is_autocast_enabled("cpu"):
        raise NoGainError("the model does not compute in float32; load it with dtype='float32'")
    if model.main_input_name != "input_ids":
        raise NoGainError("the model reads no text, so there are no sample states")
    return layer


def _head_of(model: Any, layer: torch.nn.Linear) -> Head:
    """The Head for the weights as they are now. It is kept for as long as the layer lives."""
    fingerprint = _fingerprint(layer)
    with _building:
        entry = _entries.get(layer)
        if entry is None or entry.fingerprint != fingerprint:
            try:
                entry = _Entry(fingerprint, _build(model, layer))
            except (NoGainError, Error) as reason:
                entry = _Entry(fingerprint, str(reason))
            _entries[layer] = entry
    if isinstance(entry.head, str):
        raise NoGainError(entry.head)
    return entry.head


def _fingerprint(layer: torch.nn.Linear) -> tuple[Any, ...]:
    """PyTorch does not count a write through `.data`, but a fixed random state's row shows it."""
    weight = layer.weight
    state = np.random.default_rng(0).standard_normal(weight.shape[1], np.float32)
    row = torch.mv(weight.detach(), torch.from_numpy(state)).numpy().tobytes()
    bias = None if layer.bias is None else layer.bias.numpy(force=True).tobytes()
    return weight.data_ptr(), weight.stride(), weight.is_inference() or weight._version, row, bias


def _build(model: Any, layer: torch.nn.Linear) -> Head:
    with _decoding(model) as decode:
        arguments = layer.weight, decode, layer.bias
        with contextlib.suppress(UnsupportedError):  # from a build of ours that has no threads
            return Head.open_or_build(*arguments, folder="", threads=torch.get_num_threads())
        return Head.open_or_build(*arguments, folder="")


def _scratch_copy(module: Any) -> Any:
    """Shares the weights, but not what a forward pass notes in a module, such as `rope_deltas`."""
    twin = copy.copy(module)
    twin._buffers = dict(module._buffers)
    twin._modules = {
        name: None if part is None else _scratch_copy(part)
        for name, part in module._modules.items()
    }
    return twin


@contextlib.contextmanager
def _decoding(model: Any) -> Iterator[Decode]:
    """Only `generate` knows every model's KV cache, and it keeps its loop to itself. So it runs in
    a thread, and waits there for each token. None of the model's settings is used."""
    twin, own = with_deferred_head(_scratch_copy(model).eval()), model.generation_config
    twin.generation_config = GenerationConfig(
        bos_token_id=own.bos_token_id,
        decoder_start_token_id=own.decoder_start_token_id,
        max_new_tokens=lib.LK_HEAD_TEXT_LENGTH,
    )
    asked: SimpleQueue[list[int] | None] = SimpleQueue()
    answers: SimpleQueue[Any] = SimpleQueue()

    def exchange(input_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        if (hidden := states_behind(logits)) is None:
            raise NoGainError("the model changes its logits after its head, or is wrapped")
        answers.put((hidden, logits.numpy(force=True)))
        if (tokens := asked.get()) is None:
            raise CancelledError
        return choosing(tokens, input_ids)

    def decode(tokens: Any, position: int) -> Any:
        ids = (tokens % len(model.get_input_embeddings().weight)).tolist()
        if position == 0:
            first = torch.tensor(ids)[:, None]
            inputs = {"attention_mask": torch.ones_like(first), "logits_processor": [exchange]}
            run = thread.submit(GenerationMixin.generate, twin, first, **inputs)
            run.add_done_callback(answers.put)
        else:
            asked.put(ids)
        return answer.result() if isinstance(answer := answers.get(), Future) else answer

    with ThreadPoolExecutor(1) as thread:
        try:
            yield decode
        finally:
            asked.put(None)
