"""vLLM's CPU sampler, imported from its source package and run for one request with no model."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import torch

from tools.dev.vllm import KERNELS, SOURCE

# Eagerly, or PyTorch would compile min-p and the logprobs anew for many sizes of row.
os.environ.update(VLLM_TARGET_DEVICE="cpu", TORCHDYNAMO_DISABLE="1", VLLM_LOGGING_LEVEL="ERROR")
sys.path.insert(0, str(SOURCE))
torch.ops.load_library(KERNELS)

import vllm
from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.v1 import watermarking
from vllm.v1.sample.ops import topk_topp_sampler
from vllm.v1.worker.cpu import sampler as cpu
from vllm.v1.worker.cpu.states import CPURequestState
from vllm.v1.worker.cpu.structured_outputs import CPUStructuredOutputsWorker

__all__ = ["CUTS", "VERSION", "Request", "watermarking"]

VERSION = f"vLLM {vllm.__version__.partition('+')[0]}"

# vLLM picks its top-k and top-p by the machine. Its third, in Triton, is not on PyPI for CPUs.
CUTS = {
    "C++": lambda logits, k, p, **_: topk_topp_sampler.apply_top_k_top_p_cpu(logits, k, p),
    "PyTorch": lambda logits, k, p, **_: topk_topp_sampler.apply_top_k_top_p_pytorch(
        logits, k, p, allow_cpu_sync=True
    ),
}

_DEVICE = torch.device("cpu")
_CONFIG = SimpleNamespace(reasoning_config=None)


def _sampling_params(case):
    params = SamplingParams(
        **case.params,
        seed=len(case.history),
        max_tokens=None,
        logprobs=0,
        watermarking=True,  # only a watermark sampler reads it
        logit_bias=case.lists.get("bias"),
        allowed_token_ids=case.lists.get("allowed"),
        stop_token_ids=case.lists.get("stop_tokens"),
        structured_outputs=None if case.bitmask is None else StructuredOutputsParams(regex=".*"),
    )
    params._bad_words_token_ids = case.lists.get("banned_sequences")  # else from a tokenizer
    return params


def _batch(history):
    """Those fields of an InputBatch that the sampler reads, for a batch of one row."""
    first, length = torch.zeros(1, dtype=torch.int64), torch.tensor([len(history)])
    return SimpleNamespace(
        req_ids=["only"],
        num_reqs=1,
        idx_mapping=first,
        idx_mapping_np=first.numpy(),
        expanded_idx_mapping=first,
        expanded_local_pos=first,
        logits_indices=first,
        cu_num_logits=torch.tensor([0, 1], dtype=torch.int32),
        cu_num_logits_np=np.array([0, 1], np.int32),
        positions=length - 1,
        input_ids=torch.tensor(history[-1:], dtype=torch.int32),
        seq_lens=length.int(),
        seq_lens_cpu_upper_bound=length.int(),
    )


class Request:
    """A case in a sampler. `watermark` holds the fields of a WatermarkConfig."""

    def __init__(self, case, cut="PyTorch", watermark=None):
        vocab, history = len(case.row), case.history
        states = CPURequestState(1, len(history) + 1, 1, vocab, _DEVICE)
        states.add_request("only", len(case.prompt), history, len(history), 1)
        arguments = _CONFIG, 1, vocab, _DEVICE, states
        if watermark:
            config = vllm.config.WatermarkConfig(**watermark)
            self._sampler = cpu.CPUWatermarkSampler(
                watermarking.create_watermarker(config),
                *arguments,
                deduplicate_contexts=config.deduplicate_contexts,
                deduplicate_contexts_max_history=config.deduplicate_contexts_max_history,
            )
        else:
            self._sampler = cpu.CPUSampler(*arguments)
        self._sampler.add_request(0, _sampling_params(case))
        self._cut, self._batch = CUTS[cut], _batch(history)
        self._logits = torch.tensor(case.row)[None]
        if case.bitmask is not None:
            worker = CPUStructuredOutputsWorker(1, vocab, _DEVICE, mask_stride=1)
            worker.apply_grammar_bitmask(self._logits, self._batch, ["only"], case.bitmask[None])

    def processed(self):
        """The row that it draws from."""
        cpu.apply_top_k_top_p, batch = self._cut, self._batch
        return self._sampler.apply_sampling_params(
            self._logits,
            batch.expanded_idx_mapping,
            batch.idx_mapping,
            batch.idx_mapping_np,
            batch.positions,
            batch.input_ids,
            batch.expanded_local_pos,
            batch.seq_lens.numpy(),
        )[0].numpy()

    def sample(self):
        """The token, with its raw logprob and rank."""
        cpu.apply_top_k_top_p = self._cut
        result = self._sampler(self._logits.clone(), self._batch)
        scores = result.logprobs_tensors
        token = result.sampled_token_ids.item()
        return token, scores.logprobs.item(), scores.selected_token_ranks.item()
