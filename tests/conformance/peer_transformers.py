"""transformers' logits processors, chosen and ordered by `generate`'s own code."""

from collections import Counter
from dataclasses import replace

import numpy as np
import torch
import transformers

from . import float64
from .judge import Retry, State

TOP_K_FLOOR = "top-k below min_keep"
MIN_P_ZERO = "min-p with a probability of 0"
BANNED_STOP = "a stop token as a bad word"
NOTHING_ALLOWED = "every allowed token banned"
TOP_H_NO_MIN_KEEP = "top-h without min_keep"
BIASES_SUMMED = "several biases on one token"

_STAGES = {
    "TemperatureLogitsWarper": "temperature",
    "TopHLogitsWarper": "top_h",
    "TopKLogitsWarper": "top_k",
    "TopPLogitsWarper": "top_p",
    "MinPLogitsWarper": "min_p",
    "TypicalLogitsWarper": "typical_p",
    "EpsilonLogitsWarper": "epsilon_cutoff",
    "EtaLogitsWarper": "eta_cutoff",
}
_CUTS = [stage for stage in _STAGES.values() if stage != "temperature"]
_RENAMED = {
    "source_ngram_size": "encoder_no_repeat_ngram_size",
    "source_repetition_penalty": "encoder_repetition_penalty",
    "min_tokens": "min_new_tokens",
}


class _Model(transformers.GenerationMixin):
    """Enough of a model to be asked for its processors."""

    config = transformers.PretrainedConfig()


class Transformers:
    preset = "transformers"
    version = f"transformers {transformers.__version__}"

    def choose_settings(self, maker):
        case = maker.case
        if maker.chance(0.15):
            case.lists["begin_suppress_tokens"] = maker.tokens(4)
            split = max(0, len(case.history) - maker.pick((0, 0, 1)))
            case.prompt, case.output = case.history[:split], case.history[split:]
        if not case.prompt:
            case.prompt, case.output = case.output[:1], case.output[1:]
        maker.set("temperature", share=0.6)
        if case.params.get("temperature") != 0:
            maker.set(*_CUTS, share=0.3)
        maker.set("repetition_penalty", share=0.5)
        maker.set(
            "no_repeat_ngram_size", "source_ngram_size", "source_repetition_penalty", share=0.2
        )
        if maker.chance(0.2):
            case.params["prompt_ignore_length"] = maker.below(len(case.prompt))
        if any(name.startswith("source_") for name in case.params):
            pieces = maker.span(20), maker.span(6, last=True), maker.tokens(3), maker.span(20)
            case.lists["source"] = [token for piece in pieces for token in piece]
        if maker.chance(0.3):
            maker.bias()
        if maker.chance(0.25):
            values = maker.biases()
            longer = (tuple(sequence) for sequence in maker.sequences() if len(sequence) > 1)
            case.lists["sequence_bias"] = {sequence: maker.pick(values) for sequence in longer}
        if maker.chance(0.25):
            case.lists["banned_sequences"] = maker.sequences()
        if maker.chance(0.4):
            maker.min_tokens()
            if maker.chance(0.6):
                maker.set("stop_decay_factor")
                past = maker.pick((-1, 0, 1, 2, 5, 12))
                case.params["stop_decay_start"] = max(0, len(case.output) - past)
        # generate keeps more than one token only with beams: one more than its stop tokens.
        if "stop_tokens" in case.lists and maker.chance(0.5):
            case.params["min_keep"] = len(case.lists["stop_tokens"]) + 1
        elif maker.chance(0.1):
            case.lists["allowed"] = maker.tokens(30)

    def open(self, case):
        return _Run(case)


def _sequence_bias(case):
    singles = {(token,): bias for token, bias in case.lists.get("bias", {}).items()}
    return singles | case.lists.get("sequence_bias", {})


def _processors(case):
    params = {_RENAMED.get(name, name): value for name, value in case.params.items()}
    padding = params.pop("prompt_ignore_length", 0)
    temperature = float(params.pop("temperature", 1))
    config = transformers.GenerationConfig()
    config.do_sample = temperature != 0
    config.temperature = temperature
    config.num_beams = 2 if params.pop("min_keep", 1) > 1 else 1
    config.num_return_sequences = 1
    if "stop_decay_factor" in params:
        decay = params.pop("stop_decay_start"), params.pop("stop_decay_factor")
        config.exponential_decay_length_penalty = decay
    for name, value in params.items():
        assert hasattr(config, name), name
        setattr(config, name, float(value) if name.endswith("_penalty") else value)
    lists = case.lists
    config.sequence_bias = _sequence_bias(case) or None
    config.begin_suppress_tokens = lists.get("begin_suppress_tokens")
    config.bad_words_ids = lists.get("banned_sequences")
    stops = lists.get("stop_tokens")
    config._eos_token_tensor = torch.tensor(stops) if stops else None
    return _Model()._get_logits_processor(
        config,
        input_ids_seq_length=len(case.prompt),
        encoder_input_ids=torch.tensor([lists.get("source", [0])]),
        prefix_allowed_tokens_fn=(lambda *_: lists["allowed"]) if "allowed" in lists else None,
        device="cpu",
        model_kwargs={"attention_mask": torch.arange(len(case.prompt))[None] >= padding},
    )


class _Run:
    KEEPS_TIES = ("top_k", "epsilon_cutoff", "eta_cutoff")

    def __init__(self, case):
        self.case = case
        self.history = torch.tensor([case.history])
        self.edits, self.warpers = [], {}
        for processor in _processors(case):
            if stage := _STAGES.get(type(processor).__name__):
                self.warpers[stage] = processor
            else:
                self.edits.append(processor)
        if case.params.get("temperature") == 0:
            self.warpers["temperature"] = _greedy

    def edit(self):
        scores = torch.tensor(self.case.row)[None]
        for processor in self.edits:
            scores = processor(self.history, scores)
        return State(scores[0].contiguous().numpy())

    def stages(self):
        return list(self.warpers)

    def apply(self, stage, state):
        return State(self.warpers[stage](self.history, torch.tensor(state.logits)[None])[0].numpy())

    def probabilities(self, state):
        return torch.from_numpy(state.logits).softmax(-1).numpy()

    def noise(self, stage, before, row):
        logits = torch.from_numpy(before.logits)
        if stage == "top_h":
            return _top_h_noise(logits, row)
        probs = logits.softmax(-1)[row.ids]
        entropy = torch.distributions.Categorical(logits=logits).entropy().item()
        # Top-p sums from the least likely token up.
        tails = logits.sort().values.softmax(-1).cumsum(-1).flip(0).double().numpy()
        running = 1 - np.append(tails[1:], 0)[: len(row.ids)]
        if stage != "top_p":
            running = probs.cumsum(-1).numpy()
        return row.measured_noise(probs.numpy(), running, entropy)

    def explain_edits(self, ours, theirs, our_edits):
        case, causes = self.case, []
        stops = [[token] for token in case.lists.get("stop_tokens", ())]
        sequences = case.lists.get("banned_sequences", [])
        if any(sequence in stops for sequence in sequences):
            case = case.with_lists(banned_sequences=[s for s in sequences if s not in stops])
            ours = our_edits(case)
            causes.append(BANNED_STOP)
        if shared := self._shared_sums():
            rest = {s: b for s, b in case.lists["sequence_bias"].items() if s[-1] not in shared}
            case = case.with_lists(bias=case.lists.get("bias", {}) | shared, sequence_bias=rest)
            if not np.array_equal(ours, summed := our_edits(case)):
                ours = summed
                causes.append(BIASES_SUMMED)
        unsuppressed = case.with_lists(begin_suppress_tokens=[])
        if "allowed" in case.lists and np.all(our_edits(unsuppressed) == -np.inf):
            ours[case.lists["allowed"]] = 0
            ours[[] if case.output else case.lists.get("begin_suppress_tokens", [])] = -np.inf
            causes.append(NOTHING_ALLOWED)
        return causes if np.array_equal(ours, theirs) else None

    def _shared_sums(self):
        """transformers' own sum, for each token that several biases apply to."""
        biases, history = _sequence_bias(self.case), self.case.history
        counts = Counter(last for *start, last in biases if start in ([], history[-len(start) :]))
        if not (shared := [token for token, count in counts.items() if count > 1]):
            return {}
        zeros = torch.zeros(1, len(self.case.row))
        sums = transformers.SequenceBiasLogitsProcessor(biases)(self.history, zeros)[0]
        return {token: sums[token].item() for token in shared}

    def retries(self, stage, case, before, after):
        if stage == "top_h" and case.min_keep > 1:
            yield Retry(TOP_H_NO_MIN_KEEP, case=case.with_params(min_keep=1))
        if stage == "top_k" and case.params["top_k"] < case.min_keep:
            yield Retry(TOP_K_FLOOR, case=case.with_params(top_k=case.min_keep))

    def failure(self, stage, before, after):
        """Min-p fills min_keep by float32 probability, so it picks blindly among those of 0."""
        if stage != "min_p":
            return None
        positive = self.probabilities(before) > 0
        fills = positive.sum() <= after.kept.sum() <= self.case.min_keep
        blind = positive.sum() < self.case.min_keep
        return MIN_P_ZERO if blind and fills and after.kept[positive].all() else None


def _top_h_noise(logits, row):
    """Its float32 running entropy of the best tokens, and their total by another formula."""
    exact, ours = float64.top_h_entropies(row), row.our_noise()
    best = torch.distributions.Categorical(logits=logits.topk(len(exact)).values)
    running = torch.special.entr(best.probs).cumsum(0).numpy()
    error = np.abs(running - exact).max() + abs(best.entropy().item() - exact[-1])
    return replace(ours, entropy=ours.entropy + 2 * error)


def _greedy(_, scores):
    return scores.masked_fill(torch.arange(scores.shape[1]) != scores.argmax(), -torch.inf)
