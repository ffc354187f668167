"""Turns a language model's logits into the next token, on the CPU.

>>> sampler = Sampler(3, seed=1, temperature=0.8, top_k=1)
>>> sampler.sample([0.5, 2.0, 1.0], accept=True)
1
"""

from ._binding.errors import (
    ArgumentError,
    EmptyError,
    Error,
    IncompleteError,
    NanError,
    UnsupportedError,
)
from ._binding.library import (
    MAX_HISTORY,
    MAX_VOCAB,
    PARAMETERS,
    PRESETS,
    STAGES,
    VERSION,
    Parameter,
    backend,
    backends,
    cpu_features,
    select_backend,
)
from ._config.generation import settings_from_config
from ._config.requests import settings_from_request
from ._sampling.beams import BeamSearch, Continuation, Hypothesis, beam_step
from ._sampling.contrast import DolaResult, contrast, contrast_logits, dola, guidance
from ._sampling.diversity import Diversity, contrastive_search, mmr
from ._sampling.head import Head
from ._sampling.head_rows import HeadRow
from ._sampling.kernels import (
    apply_bitmask,
    argmax,
    exp,
    log,
    log_softmax,
    logsumexp,
    min_p,
    penalize,
    softmax,
    top_k,
    top_p,
)
from ._sampling.logprobs import Logprobs
from ._sampling.pool import BatchError, Pool
from ._sampling.sampler import Sampler
from ._sampling.scores import Scores, score
from ._sampling.sparse import SparseRow
from ._sampling.speculation import Verdict, verify_draft, verify_draft_logprobs
from ._sampling.stages import Stage, Survivors
from ._sampling.trace import Cell, Phase, Trace, TracedToken
from ._sampling.utf8 import utf8_fragments
from ._sampling.watermark import Evidence, Watermark

__version__ = VERSION

__all__ = [
    "MAX_HISTORY",
    "MAX_VOCAB",
    "PARAMETERS",
    "PRESETS",
    "STAGES",
    "ArgumentError",
    "BatchError",
    "BeamSearch",
    "Cell",
    "Continuation",
    "Diversity",
    "DolaResult",
    "EmptyError",
    "Error",
    "Evidence",
    "Head",
    "HeadRow",
    "Hypothesis",
    "IncompleteError",
    "Logprobs",
    "NanError",
    "Parameter",
    "Phase",
    "Pool",
    "Sampler",
    "Scores",
    "SparseRow",
    "Stage",
    "Survivors",
    "Trace",
    "TracedToken",
    "UnsupportedError",
    "Verdict",
    "Watermark",
    "apply_bitmask",
    "argmax",
    "backend",
    "backends",
    "beam_step",
    "contrast",
    "contrast_logits",
    "contrastive_search",
    "cpu_features",
    "dola",
    "exp",
    "guidance",
    "log",
    "log_softmax",
    "logsumexp",
    "min_p",
    "mmr",
    "penalize",
    "score",
    "select_backend",
    "settings_from_config",
    "settings_from_request",
    "softmax",
    "top_k",
    "top_p",
    "utf8_fragments",
    "verify_draft",
    "verify_draft_logprobs",
]

# Tracebacks and help() should show the names that users import.
for _name in __all__:
    if callable(globals()[_name]):
        globals()[_name].__module__ = __name__
