"""Seeded cases: a row, a history and settings."""

from dataclasses import dataclass, field, replace

import numpy as np

from tools.dev import rows

FULL_SIZE_EVERY = 40  # one case in this many reads a whole real row

# Round values, as users set them. They also meet the exact boundaries of the decimal rows.
USUAL = {
    "temperature": (0, 0.05, 0.2, 0.5, 0.7, 0.8, 0.9, 1.2, 1.5, 2, 5),
    "top_k": (1, 2, 3, 5, 10, 20, 40, 50, 200, 1000),
    "top_p": (0, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99),
    "min_p": (0.001, 0.01, 0.05, 0.1, 0.2, 0.5, 1),
    "typical_p": (0.1, 0.2, 0.5, 0.8, 0.9, 0.95, 0.99),
    "epsilon_cutoff": (3e-5, 3e-4, 9e-4, 0.01, 0.05, 0.1, 0.6),
    "eta_cutoff": (3e-4, 2e-3, 0.01, 0.1, 0.6),
    "top_n_sigma": (0.3, 0.5, 1, 1.5, 2, 4),
    "top_h": (0.01, 0.1, 0.3, 0.4, 0.6, 0.9, 1),
    "xtc_threshold": (0.001, 0.01, 0.05, 0.1, 0.2, 0.5, 0.6),
    "dynatemp_range": (0.1, 0.5, 1, 2),
    "dynatemp_exponent": (0, 0.5, 1, 2),
    "mirostat_tau": (1, 2, 3, 5, 8),
    "mirostat_eta": (0, 0.05, 0.1, 0.5),
    "adaptive_target": (0, 0.05, 0.3, 0.5, 0.6, 0.9, 1),
    "adaptive_decay": (0, 0.1, 0.5, 0.9, 0.99),
    "source_repetition_penalty": (0.5, 0.8, 1.1, 1.5, 2),
    "stop_decay_factor": (0.5, 0.9, 1.01, 1.05, 1.2, 1.5),
    "repetition_penalty": (0.8, 1.05, 1.1, 1.2, 1.5, 2),
    "frequency_penalty": (-0.2, 0.1, 0.3, 0.5, 2),
    "presence_penalty": (-1, 0.1, 0.4, 1, 2),
    "penalty_window": (-1, 0, 1, 8, 32, 256),
    "no_repeat_ngram_size": (1, 2, 3, 4, 6),
    "source_ngram_size": (1, 2, 3, 4, 6),
    "dry_multiplier": (0.2, 0.8, 1, 3),
    "dry_base": (1, 1.1, 1.75, 2),
    "dry_allowed_length": (1, 2, 3, 5),
    "dry_window": (-1, 0, 4, 16, 64),
}
_WHOLE = ("top_k", "_window", "_size", "_length")


@dataclass
class Case:
    preset: str
    row: np.ndarray
    prompt: list = field(default_factory=list)
    output: list = field(default_factory=list)
    params: dict = field(default_factory=dict)
    lists: dict = field(default_factory=dict)  # by the names in ours.py
    mu: float | None = None
    bitmask: np.ndarray | None = None

    @property
    def history(self):
        return self.prompt + self.output

    @property
    def min_keep(self):
        return self.params.get("min_keep", 1)

    def with_params(self, **params):
        return replace(self, params={**self.params, **params})

    def with_lists(self, **lists):
        return replace(self, lists={**self.lists, **lists})


def real_rows():
    """Each cached model's rows and text."""
    return {
        model: (
            np.load(rows.FOLDER / f"{model}.npy", mmap_mode="r"),
            np.loadtxt(rows.FOLDER / f"{model}.tokens.txt", dtype=int),
        )
        for model in rows.saved()
    }


class Maker:
    """Makes one case's row and history. Each peer then adds the settings that it has."""

    def __init__(self, preset, real, seed, longest):
        self.rng = np.random.default_rng(seed)
        matrix, text = self.pick(list(real.values()))
        whole = np.array(self.pick(matrix))
        if longest is None and seed % FULL_SIZE_EVERY == 0:
            self.kind, row = "whole real rows", whole
            start = self.below(len(text) - 600)
            history = text[start : start + 1 + self.below(600)].tolist()
        else:
            size = round((longest or 4096) ** self.rng.uniform(0.15, 1))
            self.kind, row = self._short_row(whole, size)
            history = self._repetitive_text(row, 30 if longest else 120)
        split = self.below(len(history) + 1)
        self.case = Case(preset, row.astype(np.float32), history[:split], history[split:])

    def chance(self, share):
        return self.rng.random() < share

    def below(self, bound):
        return int(self.rng.integers(bound))

    def pick(self, items):
        return items[self.below(len(items))]

    def set(self, *names, share=1.0):
        """Gives each parameter, with this chance, a usual value or one in their range."""
        for name in names:
            if not self.chance(share):
                continue
            usual = USUAL[name]
            if name.endswith(_WHOLE) or self.chance(0.6):
                self.case.params[name] = self.pick(usual)
            else:
                self.case.params[name] = round(self.rng.uniform(usual[1], usual[-1]), 4)

    def tokens(self, most):
        """Distinct tokens, mostly those whose edit or ban matters: likely or seen ones."""
        row = self.case.row
        best = np.argpartition(-row, min(8, len(row) - 1))[:8].tolist()
        pool = [*best, *self.case.history[-8:], self.below(len(row)), len(row) - 1]
        return list(dict.fromkeys(self.pick(pool) for _ in range(1 + self.below(most))))

    def span(self, longest, *, last=False):
        """A piece of the history: any, or with `last` its end."""
        history = self.case.history
        end = len(history) if last else 1 + self.below(len(history))
        return history[max(0, end - 1 - self.below(longest)) : end]

    def biases(self):
        return (-np.inf, -100.0, 5.0, *np.round(self.rng.normal(0, 2, 6), 2).tolist())

    def bias(self):
        values = self.biases()
        self.case.lists["bias"] = {token: self.pick(values) for token in self.tokens(6)}

    def sequences(self):
        """Some are one token, and some start with the end of the history."""
        starts = [], self.span(3), self.span(4, last=True), self.span(4, last=True)
        chosen = (start for start in starts if self.chance(0.6))
        return [start + self.tokens(1) for start in (*chosen, self.span(2))]

    def min_tokens(self):
        self.case.lists["stop_tokens"] = self.tokens(5)
        self.case.params["min_tokens"] = max(0, len(self.case.output) + self.pick((-1, 0, 1, 9)))

    def _short_row(self, whole, size):
        if self.chance(0.5):
            best = np.argpartition(-whole, size)[:size]
            others = self.rng.integers(len(whole), size=size)
            ids = np.unique(np.where(self.rng.random(size) < 0.5, best, others))
            kind, row = "parts of real rows", whole[ids]
        else:
            kind, row = "synthetic rows", self._synthetic_row(size).astype(np.float32)
        if self.chance(0.15):  # as coarse as bfloat16, so that ties are common
            row = (row.view(np.uint32) & 0xFFFF0000).view(np.float32)
        if self.chance(0.1):
            row[1:][self.rng.random(len(row) - 1) < 0.5] = -np.inf
        return kind, row

    def _synthetic_row(self, size):
        shape = self.pick(("normal", "zipf", "steps", "decimal"))
        if shape == "normal":
            return self.rng.normal(self.pick((-20, 0, 10)), self.pick((0.1, 1, 3, 8)), size)
        if shape == "zipf":
            return -self.rng.uniform(0.5, 2.5) * np.log(1 + self.rng.permutation(size))
        if shape == "steps":
            return self.rng.integers(-3, self.pick((-2, 1, 6)), size)
        shares = self.rng.multinomial(20, self.rng.dirichlet(np.ones(min(size, 8))))
        return np.log(shares[shares > 0] / 20)

    def _repetitive_text(self, row, longest):
        """Likely tokens, with earlier passages copied in."""
        words = [*np.argsort(-row)[:12].tolist(), *self.rng.integers(len(row), size=8).tolist()]
        text = [self.pick(words)]
        for _ in range(self.below(longest // 3)):
            start = self.below(len(text))
            copied = text[start : start + 1 + self.below(8)]
            text += copied if self.chance(0.5) else [self.pick(words)]
        return text
