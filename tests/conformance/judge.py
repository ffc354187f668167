"""Runs one case on both sides, and names the cause of each difference.

The edited rows must be equal. Then the library runs its whole step with one more stage on each
time, beside the peer's stages. Where survivors differ, float64 must confirm ours, and the peer's
must differ by a tie, by its own rounding, or by a cause that docs/reference/requests.md lists.
The library then goes on from the peer's row, so that one difference hides no later one.
"""

from dataclasses import dataclass, replace

import numpy as np

from . import float64
from .cases import Case
from .ours import Sampler

TIE = "a tie at the cut"
ROUNDING = "a boundary within the peer's rounding"
MASKED_LOGPROBS = "raw logprobs after the mask"
TIED_RANK = "ranks count ties"

_ADAPTIVE_SLOPE = 10 / 0.3

# What turns each stage on. Without these the rest of its parameters do nothing.
_SWITCHES = {
    "temperature": ("temperature", "dynatemp_range"),
    "xtc": ("xtc_probability",),
    "adaptive_p": ("adaptive_target",),
    **{
        stage: (stage,)
        for stage in (
            *("top_n_sigma", "top_k", "top_p", "min_p", "typical_p"),
            *("epsilon_cutoff", "eta_cutoff", "top_h", "mirostat"),
        )
    },
}


class UnexplainedError(Exception):
    pass


@dataclass
class State:
    """A peer's row between two stages."""

    logits: np.ndarray  # by id, with -inf for banned and dropped tokens

    @property
    def kept(self):
        return self.logits > -np.inf


@dataclass
class Retry:
    """Shows a listed cause: without it, on one side or the other, the difference must go."""

    cause: str
    case: Case | None = None  # ours, with the peer's reading of the settings
    state: State | None = None  # the peer's, from an input that lacks the cause


class Judge:
    def __init__(self, library, peer, case):
        self.library, self.peer, self.case = library, peer, case
        self.causes = []
        self.stages = []

    def run(self):
        """Leaves the peer's results in `edited`, `final` and `probs`."""
        self.final = self.edited = self.peer.edit()
        self.probs = np.zeros_like(self.edited.logits)
        self.start = self.case  # the case that our side runs, until a difference
        self.compare_edits()
        if not self.edited.kept.any():
            return
        self.pending = []
        for stage in self.peer.stages():
            self.stages.append(stage)
            self.pending.append(stage)
            self.final = self.compare_stage(stage, self.final)
        self.compare_probabilities()
        if "adaptive_target" in self.case.params:
            self.compare_adaptive_p()
        if not self.causes and (unmatched := _stages_on(self.case) - set(self.stages)):
            raise UnexplainedError(f"the peer ran no {unmatched}")
        if hasattr(self.peer, "raw_logprob"):
            self.compare_raw_logprob(*self.peer.raw_logprob())

    def sampler(self, case):
        """Ours, with the stages that the peer has not yet run turned off."""
        off = {name for s in _SWITCHES if s not in self.pending for name in _SWITCHES[s]}
        params = {name: value for name, value in case.params.items() if name not in off}
        return Sampler(self.library, replace(case, params=params))

    def our_edits(self, case):
        with Sampler(self.library, case) as sampler:
            return sampler.edited()

    def resume_from(self, state, *causes):
        self.causes += causes
        self.start = Case(self.case.preset, state.logits, mu=self.case.mu)
        settings = ("min_keep", "xtc_", "dynatemp_", "adaptive_", "mirostat", *_SWITCHES)
        self.start.params = {k: v for k, v in self.case.params.items() if k.startswith(settings)}
        self.pending = []

    def compare_edits(self):
        ours, theirs = self.our_edits(self.case), self.edited.logits
        if np.array_equal(ours, theirs):
            return
        if causes := self.peer.explain_edits(ours, theirs, self.our_edits):
            self.resume_from(self.edited, *causes)
            return
        ids = np.flatnonzero(ours != theirs)[:5]
        raise UnexplainedError(f"edited logits of {ids}: ours {ours[ids]}, theirs {theirs[ids]}")

    def compare_stage(self, stage, before):
        """Returns the state that the peer goes on from."""
        after = self.peer.apply(stage, before)
        self.start.mu = self.case.mu
        is_dynamic = stage == "temperature" and "dynatemp_range" in self.case.params
        compare = self.compare_dynamic if is_dynamic else self.compare_cut
        causes = compare(stage, self.start, before, after)
        if causes == []:
            return after
        if causes is None and (is_dynamic or self.is_right(stage, self.start, before)):
            causes, after = self.find_listed_cause(compare, stage, before, after)
        if causes is None:
            with self.sampler(self.start) as sampler:
                counts = before.kept.sum(), sampler.survivors().sum(), after.kept.sum()
            raise UnexplainedError("{}: of {}, we keep {} and they {}".format(stage, *counts))
        self.resume_from(after, *causes)
        return after

    def find_listed_cause(self, compare, stage, before, after):
        for retry in self.peer.retries(stage, self.start, before, after):
            state = retry.state or after
            rest = compare(stage, retry.case or self.start, before, state)
            if rest is not None:
                return [retry.cause, *rest], state
        cause = self.peer.failure(stage, before, after)
        return ([cause] if cause else None), after

    def is_right(self, stage, case, before):
        """Whether float64 confirms our survivors, and they are one run of our ranking."""
        with self.sampler(case) as sampler:
            kept, logits = sampler.survivors(), sampler.edited()
        ranking = np.argsort(-np.where(before.kept, logits, -np.inf), kind="stable")
        places = np.flatnonzero(kept[ranking])
        row = float64.Ranked(before.logits)
        return (
            places[-1] - places[0] + 1 == len(places)
            and (stage != "typical_p" or np.array_equal(kept, _with_ties(kept, before, logits)))
            and float64.allows(stage, case, row, kept, row.our_noise())
        )

    def compare_cut(self, stage, case, before, after):
        """The causes of a difference: none if there is none, and None if one is unknown."""
        with self.sampler(case) as sampler:
            ours, theirs, logits = sampler.survivors(), after.kept, before.logits
        if np.array_equal(ours, theirs):
            return []
        if not self.is_right(stage, case, before):
            return None
        if np.array_equal(np.sort(logits[ours]), np.sort(logits[theirs])):
            return [TIE]
        if stage in self.peer.KEEPS_TIES and np.array_equal(theirs, _with_ties(ours, before)):
            return [TIE]
        if stage == "typical_p" and np.array_equal(ours, _with_ties(theirs, before)):
            causes = [TIE]
        else:
            causes = [ROUNDING]
        row = float64.Ranked(logits)
        noise = self.peer.noise(stage, before, row)
        return causes if float64.allows(stage, case, row, theirs, noise) else None

    def compare_dynamic(self, stage, case, before, after):
        with self.sampler(case) as sampler:
            ours, kept = sampler.distribution(), sampler.survivors()
        theirs = self.peer.probabilities(after)
        if np.array_equal(kept, after.kept) and _are_close(ours, theirs, after):
            return []
        row = float64.Ranked(before.logits)
        sides = (ours, row.our_noise()), (theirs, self.peer.noise(stage, before, row))
        if all(float64.allows_dynamic_temperature(case, row, *side) for side in sides):
            return [ROUNDING]
        return None

    def compare_probabilities(self):
        self.probs = self.peer.probabilities(self.final)
        with self.sampler(self.start) as sampler:
            ours = sampler.distribution()
            if not _are_close(ours, self.probs, self.final):
                token = np.argmax(np.abs(ours - self.probs))
                values = f"ours {ours[token]}, theirs {self.probs[token]}"
                raise UnexplainedError(f"probability of {token}: {values}")
            if "mirostat" in self.pending:
                self.compare_mu(sampler, ours)

    def compare_mu(self, sampler, probs):
        """Draws the token that the peer drew, and accepts it."""
        token, theirs = self.peer.mirostat_draw
        _draw_and_accept(sampler, probs, token)
        if abs(sampler.mu() - theirs) > self.peer.mu_slack:
            raise UnexplainedError(f"mu after {token}: ours {sampler.mu()}, theirs {theirs}")

    def compare_adaptive_p(self):
        """At the end of our whole step, and then alone along the peer's draws from one row."""
        steps, their_input = self.peer.adaptive_steps(self.final)
        with self.sampler(self.start) as sampler:
            error = np.abs(sampler.distribution() - their_input).max()
        # Probabilities and their mean move a logit at up to this slope, and so also its total.
        margin = 4 * _ADAPTIVE_SLOPE * (error + 2 * float64.ULP) + 128 * float64.ULP

        def compare(sampler, theirs, when):
            ours, theirs = sampler.distribution(), theirs / theirs.sum(dtype=np.float64)
            if np.any(np.abs(ours - theirs) > margin * theirs + 2.0**-39):
                token = np.argmax(np.abs(ours - theirs))
                raise UnexplainedError(f"adaptive-p {when}: {ours[token]} for {theirs[token]}")
            return ours

        self.stages.append("adaptive_p")
        self.pending.append("adaptive_p")
        self.probs = steps[0][0]
        with self.sampler(self.start) as sampler:
            compare(sampler, self.probs, "in the step")
        self.resume_from(self.final)
        self.pending.append("adaptive_p")
        with self.sampler(self.start) as sampler:
            for number, (theirs, token) in enumerate(steps):
                _draw_and_accept(sampler, compare(sampler, theirs, f"at draw {number}"), token)

    def compare_raw_logprob(self, token, logprob, rank):
        """Of the token that the peer drew at the end of its whole step."""
        case, row = self.case, self.case.row
        if not self.final.kept[token]:
            raise UnexplainedError(f"the peer drew {token}, which its stages drop")

        def ours(row, bitmask=None):
            forced = Case(case.preset, row, lists={"allowed": [token]}, bitmask=bitmask)
            with Sampler(self.library, forced) as sampler:
                return sampler.raw_logprob()

        def agree(our_logprob):
            return abs(our_logprob - logprob) <= float64.ULP * (2 * abs(row.max()) + 64 - logprob)

        our_logprob, our_rank = ours(row, case.bitmask)
        if case.bitmask is not None and not (agree(our_logprob) and our_rank == rank):
            allowed = np.unpackbits(case.bitmask.view(np.uint8), bitorder="little")[: len(row)]
            row = np.where(allowed, row, np.float32(-np.inf))
            if (masked := ours(row)) != (our_logprob, our_rank):
                our_logprob, our_rank = masked
                self.causes.append(MASKED_LOGPROBS)
        if later_ties := np.sum(row[token + 1 :] == row[token]):
            self.causes.append(TIED_RANK)
        if not agree(our_logprob) or our_rank + later_ties != rank:
            values = f"ours {our_logprob} at rank {our_rank}, theirs {logprob} at rank {rank}"
            raise UnexplainedError(f"raw logprob of {token}: {values}")


def _draw_and_accept(sampler, probs, token):
    running = np.cumsum(probs, dtype=np.float64)
    drawn = sampler.sample(u=(running[token] - probs[token] / 2) / running[-1])
    if drawn != token:
        raise UnexplainedError(f"we draw {drawn} in the middle of the share of {token}")
    sampler.accept(drawn)


def _stages_on(case):
    params = {k: v for k, v in case.params.items() if (k, v) != ("temperature", 1)}
    return {stage for stage, names in _SWITCHES.items() if any(name in params for name in names)}


def _with_ties(kept, before, logits=None):
    logits = before.logits if logits is None else logits
    return before.kept & np.isin(logits, logits[kept])


def _are_close(ours, theirs, state):
    # A peer's float32 total may be off by a common factor, which no draw can see.
    theirs = theirs / theirs.sum(dtype=np.float64)
    slack = float64.probability_slack(theirs, state.logits.max())
    return bool(np.all(np.abs(ours - theirs) <= slack))
