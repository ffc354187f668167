"""The Head of a transformers model: whether it can have one, and its index, built once."""

import contextlib
import copy
import threading
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig, GenerationMixin

from .._binding.errors import ArgumentError, UnsupportedError
from .._sampling.head import Head
from .._sampling.sampler import Sampler
from ._deferred import states_behind, with_deferred_head
from ._drawing import MakeSamplers

# The sample states are those of the model's own text, from this many random first tokens.
_TEXTS, _TOKENS = 32, 16

# The dense product reads the weights once for a whole batch, and the head reads its index for
# each row. docs/performance.md has the measurements.
_MOST_ROWS_FOR_HEAD = 64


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
    first, *others = make_samplers(layer.out_features)
    if len(others) >= _MOST_ROWS_FOR_HEAD:
        raise NoGainError(f"above {_MOST_ROWS_FOR_HEAD} rows, the dense product is about as quick")
    if first.temperature and first.top_k <= 0 and not first.min_p:
        raise NoGainError("sampling without top_k or min_p needs whole rows")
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
            except (NoGainError, ArgumentError) as reason:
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
    arguments = layer.weight, _sample_states(model), layer.bias
    with contextlib.suppress(UnsupportedError):  # from a build of ours that has no threads
        return Head(*arguments, threads=torch.get_num_threads())
    return Head(*arguments)


def _scratch_copy(module: Any) -> Any:
    """Shares the weights, but not what a forward pass notes in a module, such as `rope_deltas`."""
    twin = copy.copy(module)
    twin._buffers = dict(module._buffers)
    twin._modules = {
        name: None if part is None else _scratch_copy(part)
        for name, part in module._modules.items()
    }
    return twin


def _sample_states(model: Any) -> Any:
    """Uses neither the model's settings nor torch's random numbers."""
    states: list[Any] = []

    def note_and_draw(input_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        if (hidden := states_behind(logits)) is None:
            raise NoGainError("the model changes its logits after its head, or is wrapped")
        states.append(hidden.copy())
        sampler = Sampler(logits.shape[-1], seed=len(states), top_p=0.95, skip_nan=1)
        tokens = torch.tensor([sampler.sample(row) for row in logits])
        return torch.nn.functional.one_hot(tokens).float()

    twin, own = with_deferred_head(_scratch_copy(model).eval()), model.generation_config
    twin.generation_config = GenerationConfig(
        bos_token_id=own.bos_token_id,
        decoder_start_token_id=own.decoder_start_token_id,
        max_new_tokens=_TOKENS,
    )
    known = model.get_input_embeddings().weight.shape[0]
    first = torch.from_numpy(np.random.default_rng(0).integers(known, size=(_TEXTS, 1)))
    GenerationMixin.generate(
        twin, first, attention_mask=torch.ones_like(first), logits_processor=[note_and_draw]
    )
    return np.concatenate(states)
