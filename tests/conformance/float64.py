"""What each stage may keep, in float64, given the rounding error of whoever ran it."""

from dataclasses import dataclass

import numpy as np

ULP = 2.0**-23
MIROSTAT_FIT = 100
TOP_H_TOKENS = 100


@dataclass(frozen=True)
class Noise:
    """Bounds on absolute errors."""

    log_prob: float
    mass: float  # of a cumulative probability
    entropy: float
    sigma: float


class Ranked:
    """The tokens that come into a stage, best first."""

    def __init__(self, logits):
        self.vocab = len(logits)
        self.ids = np.argsort(-logits, kind="stable")[: np.isfinite(logits).sum()]
        self.logits = logits[self.ids].astype(np.float64)
        self.gaps = self.logits - self.logits[0]
        self.log_probs = self.gaps - np.log(np.exp(self.gaps).sum())
        self.probs = np.exp(self.log_probs)
        self.entropy = -self.probs @ self.log_probs

    def our_noise(self):
        """The library's stated margins, and the rounding of logits that a peer divided by T."""
        logit = ULP * (abs(self.logits[0]) + 32)
        return Noise(logit, 5e-6 + logit, 4 * logit, ULP * np.abs(self.logits).max())

    def measured_noise(self, probs, running, entropy, sigma=None):
        """Our noise, and twice the errors in a peer's own float32 results for this very row."""
        ours = self.our_noise()
        return Noise(
            ours.log_prob + 2 * abs(np.log(probs[0] / self.probs[0])),
            ours.mass + 2 * np.abs(running - np.cumsum(self.probs)).max(),
            ours.entropy + 2 * abs(entropy - self.entropy),
            ours.sigma + (0 if sigma is None else 2 * abs(sigma - self.logits.std())),
        )


def allows(stage, case, row, kept, noise):
    """Whether a stage could keep these tokens. It cannot tell equal logits apart."""
    inside = kept[row.ids]
    count, size = int(inside.sum()), len(row.ids)
    if count == 0 or count != kept.sum():
        return False
    if stage == "typical_p":
        return _is_typical(case, row, inside, noise)
    if stage == "xtc":
        is_tail = np.array_equal(row.logits[inside], row.logits[-count:])
        return is_tail and count in _xtc_counts(case, row, noise)
    fewest, most = sorted(_count(stage, case, row, noise, sign) for sign in (-1, 1))
    return np.array_equal(row.logits[inside], row.logits[:count]) and (
        min(fewest, size) <= count <= most
    )


def _count(stage, case, row, noise, sign):
    """How many tokens a cut from the bottom keeps, with every error at one extreme."""
    value = case.params[stage]
    if stage == "temperature":
        return 1 if value == 0 else len(row.ids)
    if stage == "top_k":
        return value
    if stage == "mirostat" and value == 1:
        return max(1, int(min(mirostat_k(case.mu, row, sign * noise.log_prob), row.vocab)))
    if stage == "top_p":
        count = 1 + np.sum(np.cumsum(row.probs) < value + sign * noise.mass)
    elif stage == "top_h":
        running = top_h_entropies(row)
        count = np.sum(running <= value * running[-1] + sign * noise.entropy)
    elif stage == "top_n_sigma":
        reach = value * (row.logits.std() + sign * noise.sigma) + sign * noise.log_prob
        count = np.sum(row.gaps >= -reach)
    else:
        threshold = _log_threshold(stage, case, row, sign * noise.entropy)
        count = np.sum(row.log_probs >= threshold - sign * noise.log_prob)
    return max(int(count), case.min_keep)


def top_h_entropies(row):
    """The running entropy of the best tokens among themselves."""
    gaps = row.gaps[:TOP_H_TOKENS]
    log_probs = gaps - np.log(np.exp(gaps).sum())
    return np.cumsum(-np.exp(log_probs) * log_probs)


def _log_threshold(stage, case, row, entropy_error):
    if stage == "mirostat":
        return -case.mu * np.log(2)
    log_value = np.log(case.params[stage])
    if stage == "min_p":
        return log_value + row.log_probs[0]
    if stage == "eta_cutoff":
        return min(log_value, log_value / 2 - row.entropy - entropy_error)
    return log_value


def _is_typical(case, row, inside, noise):
    mass, least = case.params["typical_p"], min(case.min_keep, len(row.ids))
    distances = np.abs(row.log_probs + row.entropy)
    surely_nearer = distances < distances[inside].max() - 2 * (noise.entropy + noise.log_prob)
    enough = row.probs[inside].sum() >= mass - noise.mass and inside.sum() >= least
    needed = row.probs[surely_nearer].sum() < mass + noise.mass or surely_nearer.sum() < least
    return inside[surely_nearer].all() and enough and needed


def _xtc_counts(case, row, noise):
    threshold, size = np.log(case.params["xtc_threshold"]), len(row.ids)
    fewest, most = (np.sum(row.log_probs >= threshold + s * noise.log_prob) for s in (1, -1))
    left = (size - max(above - 1, 0) for above in range(fewest, most + 1))
    return {count if count >= case.min_keep else size for count in left}


def mirostat_k(mu, row, error=0.0):
    """Mirostat 1's k before it is rounded down, with a relative error in what it is a root of."""
    drops = -np.diff(row.logits[:MIROSTAT_FIT])
    steps = np.log1p(1 / np.arange(1, len(drops) + 1))
    if len(drops) == 0:
        return 1
    slope = steps @ drops / (steps @ steps)
    with np.errstate(all="ignore"):
        tail = -np.expm1((1 - slope) * np.log(row.vocab))
        # Near a slope of 1 the subtraction in `tail` cancels.
        error *= np.log(row.vocab) + 1 / abs(tail)
        return np.exp((np.log((slope - 1) / tail) + mu * np.log(2) + error) / slope)


def allows_dynamic_temperature(case, row, probs, noise):
    """Whether these probabilities come from a temperature that the entropy could give."""
    temperature, spread = case.params.get("temperature", 1), case.params["dynatemp_range"]
    low, high = max(0, temperature - spread), temperature + spread

    def probs_at(entropy):
        flatness = np.clip(entropy / np.log(len(row.ids)), 1e-30, 1)
        chosen = low + (high - low) * flatness ** case.params.get("dynatemp_exponent", 1)
        weights = np.exp(row.gaps / chosen)
        return weights / weights.sum(), chosen

    exact, chosen = probs_at(row.entropy)
    moved = [np.abs(probs_at(row.entropy + s * noise.entropy)[0] - exact) for s in (-1, 1)]
    slack = np.maximum(*moved) + probability_slack(exact, row.logits[0] / chosen)
    return bool(np.all(np.abs(probs[row.ids] - exact) <= slack))


def probability_slack(probs, best_logit):
    """How far two float32 softmaxes may differ: the rounding of z / T and of exp, and a weight."""
    return probs * ULP * min(2 * abs(best_logit) + 128, 1e4) + 2.0**-39
