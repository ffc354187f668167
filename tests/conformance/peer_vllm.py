"""vLLM's CPU sampler. Each stage's row comes from its whole step, with the later stages off."""

from dataclasses import replace

import numpy as np
import torch

from . import libvllm
from .judge import State

OUTPUT_ONLY = "bad words match the output only"
STOP_RESTORED = "a stop token comes back"
TOP_K_SHORT = "top-k ends among the lowest"

_STAGES = ("temperature", "min_p", "top_k", "top_p")
_MOST_TEMPERATURE = 2  # it refuses more, and a top_p of 0


class Vllm:
    preset = "vllm"
    version = libvllm.VERSION

    def choose_settings(self, maker):
        case = maker.case
        if not case.prompt:
            case.prompt, case.output = case.output[:1], case.output[1:]
        maker.set("temperature", share=0.6)
        if case.params.get("temperature", 1) > _MOST_TEMPERATURE:
            case.params["temperature"] = round(maker.rng.uniform(0.01, _MOST_TEMPERATURE), 4)
        if case.params.get("temperature") != 0:
            maker.set("min_p", "top_k", "top_p", share=0.4)
        if case.params.get("top_p") == 0:
            case.params["top_p"] = 0.01
        maker.set("repetition_penalty", "frequency_penalty", "presence_penalty", share=0.4)
        if maker.chance(0.3):
            maker.bias()
        if maker.chance(0.25):
            case.lists["banned_sequences"] = maker.sequences()
        if maker.chance(0.4):
            maker.min_tokens()
        if maker.chance(0.1):
            case.lists["allowed"] = maker.tokens(30)
        if maker.chance(0.15):
            case.bitmask = _bitmask(maker)

    def open(self, case):
        return _Run(case, cut=list(libvllm.CUTS)[len(case.history) % len(libvllm.CUTS)])


def _bitmask(maker):
    """Of half the tokens, or as at the end of a grammar, of the stop tokens alone."""
    case = maker.case
    allowed = maker.rng.random(-(-len(case.row) // 32) * 32) < 0.5
    if "stop_tokens" in case.lists and maker.chance(0.5):
        allowed = np.isin(np.arange(len(allowed)), case.lists["stop_tokens"])
    return np.packbits(allowed, bitorder="little").view(np.int32)


class _Run:
    def __init__(self, case, cut):
        self.case, self.cut = case, cut
        self.KEEPS_TIES = ("top_k",) if cut == "PyTorch" else ("top_p",)

    def _request(self, stages):
        params = {k: v for k, v in self.case.params.items() if k in stages or k not in _STAGES}
        return libvllm.Request(replace(self.case, params=params), self.cut)

    def edit(self):
        return State(self._request(()).processed())

    def stages(self):
        return [stage for stage in _STAGES if stage in self.case.params]

    def apply(self, stage, state):
        request = self._request(_STAGES[: _STAGES.index(stage) + 1])
        if self.case.params.get("temperature") != 0:
            return State(request.processed())
        drawn = np.arange(len(state.logits)) == request.sample()[0]
        return State(np.where(drawn, state.logits, np.float32(-np.inf)))

    def probabilities(self, state):
        return torch.from_numpy(state.logits).softmax(-1).numpy()

    def raw_logprob(self):
        return self._request(_STAGES).sample()

    def noise(self, stage, before, row):
        """PyTorch's top-p sums from the least likely token up."""
        logits = torch.from_numpy(before.logits)
        tails = logits.sort().values.softmax(-1).cumsum(-1).flip(0).double().numpy()
        running = 1 - np.append(tails[1:], 0)[: len(row.ids)]
        return row.measured_noise(logits.softmax(-1).numpy()[row.ids], running, row.entropy)

    def explain_edits(self, ours, theirs, our_edits):
        case, causes = self.case, []
        sequences = case.lists.get("banned_sequences", [])
        case = case.with_lists(
            banned_sequences=[s for s in sequences if len(s) - 1 <= len(case.output)]
        )
        if not np.array_equal(ours, within_output := our_edits(case)):
            ours = within_output
            causes.append(OUTPUT_ONLY)
        if case.bitmask is not None and not np.array_equal(ours, theirs):
            before_bad_words = our_edits(case.with_lists(banned_sequences=[]))
            if np.all(before_bad_words == -np.inf):
                ours = our_edits(case.with_params(min_tokens=0))
                causes.append(STOP_RESTORED)
        return causes if np.array_equal(ours, theirs) else None

    def retries(self, stage, case, before, after):
        return ()

    def failure(self, stage, before, after):
        """The C++ top-k looks for a bound above the lowest logit, and so loses all that have it."""
        above = before.logits > before.logits[before.kept].min()
        if stage != "top_k" or self.cut != "C++" or above.sum() >= self.case.params["top_k"]:
            return None
        return TOP_K_SHORT if np.array_equal(after.kept, above) else None
