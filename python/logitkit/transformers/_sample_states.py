"""The index of an LM head is tuned on hidden states of text that the model writes here."""

import contextlib
from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import torch
from transformers import GenerationConfig, GenerationMixin
from transformers.modeling_outputs import BaseModelOutput

from .._binding.c import lib
from .._sampling.head import Decode
from ._deferred import deferring, pending


def _scratch_copy(module: Any) -> Any:
    """Shares the weights, but neither the user's hooks nor attributes that a forward pass sets,
    such as `rope_deltas`."""
    copied = object.__new__(type(module))  # copy.copy refuses a module with weight_norm
    vars(copied).update(vars(module))
    copied._forward_hooks, copied._forward_pre_hooks = OrderedDict(), OrderedDict()
    copied._buffers = dict(module._buffers)
    copied._modules = {
        name: None if part is None else _scratch_copy(part)
        for name, part in module._modules.items()
    }
    return copied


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
def decoding(model: Any, config: Any) -> Iterator[Decode]:
    """Only `generate` knows every model's KV cache, and it keeps its loop to itself. So it runs in
    a thread, and waits there for each token. No sampling setting of `config` is used."""
    asked: SimpleQueue[list[int] | None] = SimpleQueue()
    answers: SimpleQueue[Any] = SimpleQueue()

    def exchange(input_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        if (deferred := pending(logits)) is None:
            raise ValueError("its logits were changed on the way")
        answers.put((deferred.hidden.float(), logits.numpy(force=True)))
        if (tokens := asked.get()) is None:
            raise CancelledError
        return torch.nn.functional.one_hot(torch.tensor(tokens)).float()

    def write(tokens: list[int]) -> None:
        scratch = _scratch_copy(model).eval()
        scratch.generation_config = GenerationConfig(
            bos_token_id=config.bos_token_id,
            decoder_start_token_id=config.decoder_start_token_id,
            use_cache=config.use_cache,
            max_new_tokens=lib.LK_HEAD_TEXT_LENGTH,
        )
        with deferring(scratch) as copied:
            GenerationMixin.generate(copied, **_inputs(model, tokens), logits_processor=[exchange])

    def decode(tokens: Any, position: int) -> Any:
        if model.main_input_name == "input_ids":  # the LM head may have more tokens than the input
            tokens = tokens % len(model.get_input_embeddings().weight)
        if position == 0:
            thread.submit(write, tokens.tolist()).add_done_callback(answers.put)
        else:
            asked.put(tokens.tolist())
        return answer.result() if isinstance(answer := answers.get(), Future) else answer

    with ThreadPoolExecutor(1) as thread:
        try:
            yield decode
        finally:
            asked.put(None)
