"""libllama's samplers, in the order of llama.cpp's default chain."""

import numpy as np

from tools.dev import llama

from . import float64
from .judge import Retry
from .libllama import LOGIT_BIAS, Candidates, Library
from .ours import pointer

BANNED_COUNT = "banned tokens still count"
TYPICAL_ZERO = "typical with a probability of 0"
NO_MIN_KEEP = "stages without min_keep"
MIROSTAT_OVERFLOW = "mirostat 1 out of range"
DRY_CAP = "DRY's exponent is capped"
DRY_BREAKER = "overlapping breakers"

_CHAIN = ("top_n_sigma", "top_k", "typical_p", "top_p", "min_p", "xtc", "temperature")
_DRY = ("dry_multiplier", "dry_base", "dry_allowed_length", "dry_window")
_CONTEXT = 4096  # what llama.cpp's programs put for a window of -1; no history here is longer
_ADAPTIVE_DRAWS = 6
_FLOAT = np.finfo(np.float32)


class Llama:
    preset = "llama.cpp"

    def __init__(self):
        prefix = llama.prefix()
        self.version = f"llama.cpp {llama.version(prefix)}"
        self.library = Library(prefix)

    def choose_settings(self, maker):
        case = maker.case
        maker.set("repetition_penalty", "frequency_penalty", "presence_penalty", share=0.35)
        maker.set("penalty_window", share=0.4)
        if maker.chance(0.25):
            maker.bias()
        if maker.chance(0.35):
            _choose_dry(maker)
            if maker.chance(0.05):
                # A model stuck in a loop. Its logits near -FLT_MAX are compared before any stage.
                case.output += maker.span(3) * 200
                return
        if maker.chance(0.25):
            case.params["min_keep"] = maker.pick((2, 3, 5, 20))
        maker.set("temperature", share=0.6)
        if maker.chance(0.2):
            case.params["mirostat"] = maker.pick((1, 2))
            maker.set("mirostat_tau", "mirostat_eta")
            return
        maker.set("top_n_sigma", "top_k", "typical_p", "top_p", "min_p", share=0.3)
        if maker.chance(0.25):
            case.params["xtc_probability"] = 1  # the two sides toss different coins
            maker.set("xtc_threshold")
        if maker.chance(0.25):
            maker.set("dynatemp_range", "dynatemp_exponent")
        if maker.chance(0.25):
            maker.set("adaptive_target", "adaptive_decay")

    def open(self, case):
        return _Run(self.library, case)


def _choose_dry(maker):
    case = maker.case
    maker.set(*_DRY)
    for name in ("dry_multiplier", "dry_base"):  # libllama takes them as float32
        case.params[name] = float(np.float32(case.params[name]))
    case.output += maker.span(10)
    if maker.chance(0.6):
        case.lists["dry_breakers"] = [maker.span(3) for _ in range(1 + maker.below(3))]


class _Run:
    KEEPS_TIES = ()

    def __init__(self, library, case):
        self.library, self.case = library, case

    def edit(self):
        case, get = self.case, self.case.params.get
        bias = np.array(list(case.lists.get("bias", {}).items()), LOGIT_BIAS)
        window = get("penalty_window", 64)
        chain = [
            self.library.sampler("logit_bias", len(case.row), len(bias), pointer(bias)),
            self.library.sampler(
                "penalties",
                _CONTEXT if window == -1 else window,
                get("repetition_penalty", 1),
                get("frequency_penalty", 0),
                get("presence_penalty", 0),
            ),
        ]
        if "dry_multiplier" in case.params:
            settings = [get(name) for name in _DRY]
            chain.append(self.library.dry(_CONTEXT, settings, case.lists.get("dry_breakers")))
        candidates = Candidates.of_row(case.row)
        for sampler in chain:
            sampler.accept(case.history)
            candidates = sampler.apply(candidates)
        return candidates

    def stages(self):
        params = self.case.params
        if "mirostat" in params:
            return [stage for stage in ("temperature", "mirostat") if stage in params]
        others = {"xtc": "xtc_probability", "temperature": "dynatemp_range"}
        return [stage for stage in _CHAIN if stage in params or others.get(stage) in params]

    def apply(self, stage, candidates):
        if stage == "mirostat":
            return self._run_mirostat(candidates)
        return self._sampler(stage).apply(candidates)

    def _sampler(self, stage):
        case, get, make = self.case, self.case.params.get, self.library.sampler
        if stage == "temperature":
            dynamic = get("dynatemp_range", 0), get("dynatemp_exponent", 1)
            return make("temp_ext", get("temperature", 1), *dynamic)
        if stage == "xtc":
            return make("xtc", get("xtc_probability"), get("xtc_threshold"), case.min_keep, 0)
        if stage == "mirostat":
            return self._mirostat(tau=case.mu / 2)
        if stage in ("top_k", "top_n_sigma"):
            return make(stage, get(stage))
        return make("typical" if stage == "typical_p" else stage, get(stage), case.min_keep)

    def _mirostat(self, tau):
        seed, eta = len(self.case.history), self.case.params["mirostat_eta"]
        if self.case.params["mirostat"] == 2:
            return self.library.sampler("mirostat_v2", seed, tau, eta)
        vocab = len(self.case.row)
        return self.library.sampler("mirostat", vocab, seed, tau, eta, float64.MIROSTAT_FIT)

    def _run_mirostat(self, candidates):
        """Draws a few times first, so that mu has moved.

        libllama does not show mu. It is followed here from the probabilities that libllama
        reports, and a wrong value would show in the survivors.
        """
        tau, eta = (np.float32(self.case.params[f"mirostat_{name}"]) for name in ("tau", "eta"))
        sampler, mu = self._mirostat(tau), 2 * tau
        for _ in range(1 + len(self.case.history) % 5):
            self.case.mu = float(mu)
            after = sampler.apply(candidates)
            drawn = after.data[after.selected]
            mu -= eta * (-np.log2(drawn["p"]) - tau)
        self.mirostat_draw = int(drawn["id"]), float(mu)
        total_error = abs(np.log2(after.data["p"].sum(dtype=np.float64)))
        self.mu_slack = eta * total_error + float64.ULP * (abs(after.logits.max()) + 128)
        return after

    def probabilities(self, candidates):
        return _by_id(self.library.sampler("dist", 0).apply(candidates))

    def adaptive_steps(self, candidates):
        """The probabilities and the token of several draws; and the probabilities that they start
        from, which it leaves in place at a target below 0."""
        target, decay = (self.case.params[f"adaptive_{name}"] for name in ("target", "decay"))
        sampler, steps = self.library.sampler("adaptive_p", target, decay, len(self.case.row)), []
        for _ in range(_ADAPTIVE_DRAWS):
            after = sampler.apply(candidates)
            steps.append((_by_id(after), int(after.data[after.selected]["id"])))
            sampler.accept([steps[-1][1]])
        return steps, _by_id(self.library.sampler("adaptive_p", -1, decay, 0).apply(candidates))

    def noise(self, stage, before, row):
        """Repeats libllama's float32 sums, which add one token at a time."""
        listed = before.data["logit"][before.data["logit"] > -np.inf]
        ranked = row.logits.astype(np.float32)
        total = _sum(np.exp((listed if stage == "top_p" else ranked) - ranked[0]))
        probs = np.exp(ranked - ranked[0]) / total
        entropy = _sum(-probs[probs > 0] * np.log(probs[probs > 0]))
        mean = _sum(listed) / np.float32(len(listed))
        sigma = np.sqrt(_sum((listed - mean) ** 2) / len(listed))
        running = np.cumsum(probs)
        if stage == "typical_p":
            order = np.argsort(np.abs(row.log_probs + row.entropy))
            errors = np.cumsum(probs[order]) - np.cumsum(row.probs[order])
            running = np.cumsum(row.probs) + errors
        return row.measured_noise(probs, running, entropy, sigma)

    def explain_edits(self, ours, theirs, our_edits):
        case, causes = self.case, []
        if "dry_breakers" in case.lists:
            unbroken = our_edits(case.with_lists(dry_breakers=_breakers_seen(case)))
            if not np.array_equal(ours, unbroken):
                ours = unbroken
                causes.append(DRY_BREAKER)
        differ = ours != theirs
        if differ.any() and case.params.get("dry_base", 1) > 1:
            base = case.params["dry_base"]
            cap = case.params["dry_multiplier"] * base ** int(np.log(_FLOAT.max) / np.log(base))
            with np.errstate(over="ignore"):
                capped = np.float32(-cap)
            past_cap = ours[differ] <= max(capped, _FLOAT.min)
            if np.all(past_cap & np.isclose(theirs[differ], capped, rtol=float64.ULP)):
                return [*causes, DRY_CAP]
        return None if differ.any() else causes

    def retries(self, stage, case, before, after):
        def without(unwanted):
            rest = before.replaced(before.data[~unwanted], before.is_sorted)
            return self._sampler(stage).apply(rest)

        logits = before.data["logit"]
        banned = logits == -np.inf
        if stage == "typical_p":
            weights = np.exp(logits - logits.max())
            if np.any(zero := weights / _sum(np.sort(weights)[::-1]) == 0):
                # With none of them left to fill min_keep, ours must go without too.
                fewer = case.with_params(min_keep=min(case.min_keep, int(np.sum(~zero))))
                yield Retry(TYPICAL_ZERO, case=fewer, state=without(zero))
        elif stage == "top_n_sigma" or (stage == "mirostat" and case.params["mirostat"] == 2):
            if case.min_keep > 1:
                yield Retry(NO_MIN_KEEP, case=case.with_params(min_keep=1))
        elif stage in ("xtc", "temperature", "mirostat") and banned.any():
            yield Retry(BANNED_COUNT, state=without(banned))

    def failure(self, stage, before, after):
        """Mirostat 1 keeps one token when its k is no int, or when its fit divides by 0."""
        if stage != "mirostat" or self.case.params["mirostat"] != 1 or after.kept.sum() != 1:
            return None
        row = float64.Ranked(before.logits)
        with np.errstate(over="ignore"):
            fitted = row.probs[: float64.MIROSTAT_FIT]
            ratios = fitted[:-1].astype(np.float32) / fitted[1:].astype(np.float32).clip(1e-45)
        underflows = fitted[-1] < _FLOAT.smallest_subnormal or np.isinf(ratios).any()
        overflows = float64.mirostat_k(self.case.mu, row) >= 2**31
        return MIROSTAT_OVERFLOW if underflows or overflows else None


def _by_id(candidates):
    probs = np.zeros_like(candidates.logits)
    probs[candidates.data["id"]] = candidates.data["p"]
    return probs


def _sum(values):
    return np.cumsum(values, dtype=np.float32)[-1]


def _breakers_seen(case):
    """libllama stops at the breaker that starts last in its window, not the one that ends last."""
    breakers, window = case.lists["dry_breakers"], case.params["dry_window"]
    text = case.history[-window:] if window > 0 else case.history
    singles = [breaker for breaker in breakers if len(breaker) == 1]
    for start in reversed(range(len(text))):
        if found := [b for b in breakers if text[start : start + len(b)] == b]:
            return [*singles, max(found, key=len)]
    return singles
