"""transformers' logits processors, chosen and ordered by `generate`'s own code."""

import numpy as np
import torch
import transformers

from .judge import Retry, State

TOP_K_FLOOR = "top-k below min_keep"
MIN_P_ZERO = "min-p with a probability of 0"
BANNED_STOP = "a stop token as a bad word"
NOTHING_ALLOWED = "every allowed token banned"

_STAGES = {
    "TemperatureLogitsWarper": "temperature",
    "TopKLogitsWarper": "top_k",
    "TopPLogitsWarper": "top_p",
    "MinPLogitsWarper": "min_p",
    "TypicalLogitsWarper": "typical_p",
    "EpsilonLogitsWarper": "epsilon_cutoff",
    "EtaLogitsWarper": "eta_cutoff",
}
_CUTS = [stage for stage in _STAGES.values() if stage != "temperature"]
_RENAMED = {"source_ngram_size": "encoder_no_repeat_ngram_size", "min_tokens": "min_new_tokens"}


class _Model(transformers.GenerationMixin):
    """Enough of a model to be asked for its processors."""

    config = transformers.PretrainedConfig()


class Transformers:
    preset = "transformers"
    version = f"transformers {transformers.__version__}"

    def choose_settings(self, maker):
        case = maker.case
        if not case.prompt:
            case.prompt, case.output = case.output[:1], case.output[1:]
        maker.set("temperature", share=0.6)
        if case.params.get("temperature") != 0:
            maker.set(*_CUTS, share=0.3)
        maker.set("repetition_penalty", share=0.5)
        maker.set("no_repeat_ngram_size", "source_ngram_size", share=0.2)
        if maker.chance(0.2):
            case.params["prompt_ignore_length"] = maker.below(len(case.prompt))
        if "source_ngram_size" in case.params:
            pieces = maker.span(20), maker.span(6, last=True), maker.tokens(3), maker.span(20)
            case.lists["source"] = [token for piece in pieces for token in piece]
        if maker.chance(0.3):
            maker.bias()
        if maker.chance(0.25):
            maker.banned_sequences()
        if maker.chance(0.4):
            maker.min_tokens()
        # generate keeps more than one token only with beams: one more than its stop tokens.
        if "stop_tokens" in case.lists and maker.chance(0.5):
            case.params["min_keep"] = len(case.lists["stop_tokens"]) + 1
        elif maker.chance(0.1):
            case.lists["allowed"] = maker.tokens(30)

    def open(self, case):
        return _Run(case)


def _processors(case):
    params = {_RENAMED.get(name, name): value for name, value in case.params.items()}
    padding = params.pop("prompt_ignore_length", 0)
    temperature = float(params.pop("temperature", 1))
    config = transformers.GenerationConfig()
    config.do_sample = temperature != 0
    config.temperature = temperature
    config.num_beams = 2 if params.pop("min_keep", 1) > 1 else 1
    config.num_return_sequences = 1
    for name, value in params.items():
        assert hasattr(config, name), name
        setattr(config, name, float(value) if name == "repetition_penalty" else value)
    lists = case.lists
    config.sequence_bias = {(token,): b for token, b in lists.get("bias", {}).items()} or None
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
        if "allowed" in case.lists and np.all(ours == -np.inf):
            ours[case.lists["allowed"]] = 0
            causes.append(NOTHING_ALLOWED)
        return causes if np.array_equal(ours, theirs) else None

    def retries(self, stage, case, before, after):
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


def _greedy(_, scores):
    return scores.masked_fill(torch.arange(scores.shape[1]) != scores.argmax(), -torch.inf)
