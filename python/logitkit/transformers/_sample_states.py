"""Lets a model write the texts on whose hidden states its LM head's index is tuned."""

import contextlib
from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import torch
from transformers import GenerationConfig, GenerationMixin
from transformers.modeling_outputs import BaseModelOutput

from logitkit._core import lib

from .._sampling.head import Decode
from ._deferred import deferring, pending


def _scratch_copy(module: Any) -> Any:
    """Shares the weights, but neither the user's hooks nor what a forward pass notes in a module,
    such as `rope_deltas`."""
    twin = object.__new__(type(module))  # copy.copy refuses a module with weight_norm
    vars(twin).update(vars(module))
    twin._forward_hooks, twin._forward_pre_hooks = OrderedDict(), OrderedDict()
    twin._buffers = dict(module._buffers)
    twin._modules = {
        name: None if part is None else _scratch_copy(part)
        for name, part in module._modules.items()
    }
    return twin


def _inputs(model: Any, tokens: list[int]) -> dict[str, Any]:
    first = torch.tensor(tokens)[:, None]
    if model.main_input_name == "input_ids" or not model.config.is_encoder_decoder:
        return {"input_ids": first, "attention_mask": torch.ones_like(first)}
    # An encoder of speech or pictures has no input of ours, so noise stands for its output.
    width = model.get_encoder().config.hidden_size
    noise = torch.randn(len(tokens), 8, width, generator=torch.Generator().manual_seed(0))
    output = BaseModelOutput(noise.to(model.dtype))
    output.attention_mask = None  # some decoders look for it here
    return {"encoder_outputs": output}


@contextlib.contextmanager
def decoding(model: Any, own: Any) -> Iterator[Decode]:
    """Only `generate` knows every model's KV cache, and it keeps its loop to itself. So it runs in
    a thread, and waits there for each token. Of `own`, no sampling setting is used."""
    asked: SimpleQueue[list[int] | None] = SimpleQueue()
    answers: SimpleQueue[Any] = SimpleQueue()

    def exchange(input_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        if (unseen := pending(logits)) is None:
            raise ValueError("its logits were changed on the way")
        answers.put((unseen.hidden.float(), logits.numpy(force=True)))
        if (tokens := asked.get()) is None:
            raise CancelledError
        return torch.nn.functional.one_hot(torch.tensor(tokens)).float()

    def write(tokens: list[int]) -> None:
        scratch = _scratch_copy(model).eval()
        scratch.generation_config = GenerationConfig(
            bos_token_id=own.bos_token_id,
            decoder_start_token_id=own.decoder_start_token_id,
            use_cache=own.use_cache,
            max_new_tokens=lib.LK_HEAD_TEXT_LENGTH,
        )
        with deferring(scratch) as twin:
            GenerationMixin.generate(twin, **_inputs(model, tokens), logits_processor=[exchange])

    def decode(tokens: Any, position: int) -> Any:
        ids = (
            (tokens % len(model.get_input_embeddings().weight)).tolist()
            if model.main_input_name == "input_ids"
            else tokens.tolist()
        )
        if position == 0:
            thread.submit(write, ids).add_done_callback(answers.put)
        else:
            asked.put(ids)
        return answer.result() if isinstance(answer := answers.get(), Future) else answer

    with ThreadPoolExecutor(1) as thread:
        try:
            yield decode
        finally:
            asked.put(None)
