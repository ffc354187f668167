"""The sampler: one sequence's settings, and the steps that turn its logits into tokens."""

import inspect
import reprlib
import secrets
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._binding import c, require
from .._binding.arrays import Array, Floats, Ids, token_ids
from .._binding.c import ffi, lib
from .._binding.errors import ArgumentError, NanError, check, failure
from .._binding.library import PRESETS
from .._binding.rows import Logits, OpenRow, Row, close, fault_in, read_row
from .._binding.threads import (
    Lockable,
    call_locked,
    locked,
    locked_to_read,
    uninterrupted,
    workspace,
)
from .logprobs import Logprobs, LogprobsMode, LogprobsRequest
from .settings import ATTACHED, SETTINGS, change_settings, preset_names
from .state import HISTORY_FULL, SamplerState, check_attached
from .trace import Trace, read_trace


class Sampler(SamplerState):
    """Turns rows of `vocab` logits into the tokens of one sequence.

    Every setting is a keyword here and an attribute afterwards. `preset` is a name or a list of
    names, applied before the keywords. Without a `seed`, the system gives a random one.

    Threads that share a sampler take turns. A call that fails leaves it as it was.
    """

    def __init__(
        self,
        vocab: int,
        *,
        seed: int | None = None,
        stream: int = 0,
        preset: str | Iterable[str] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(vocab, seed, stream)
        for name in preset_names(preset):
            self.preset(name)
        self.set(**settings)

    # ---- Settings

    @property
    @locked_to_read
    def settings(self) -> dict[str, Any]:
        """The settings that differ from a new sampler's, as keywords for another."""
        return {
            name: dict(value) if isinstance(value, Mapping) else value
            for name, setting in SETTINGS.items()
            if setting.is_set(value := setting.read(self))
        }

    @locked
    def set(self, **settings: Any) -> None:
        """Changes several settings, all or none. None gives a setting its default."""
        change_settings(self, settings)

    @locked
    def preset(self, name: str) -> None:
        """Applies one of PRESETS: an engine's order of stages, or usual values for a task."""
        require.one_of("preset", name, PRESETS)
        check(lib.lk_sampler_preset(self._c, name.encode()))

    @locked
    def reset(self) -> None:
        """Back to default settings and no history. The stream and the memory stay.

        So does a seed that the caller gave. One that the system gave is replaced by another.
        """
        is_random = lib.seed_is_random(self._c)
        seed = secrets.randbits(64) if is_random else self.seed
        reseed = partial(lib.reseed, self._c, seed, self.stream, is_random)
        reset = partial(lib.lk_sampler_reset, self._c)
        check(uninterrupted(reset, reseed, partial(self._attached.clear)))

    # ---- Steps. Each takes a row of at least `vocab` logits, and an optional grammar bitmask.

    @locked
    def sample(self, logits: Logits, bitmask: Array | None = None, *, accept: bool = False) -> int:
        """Draws a token. With `accept`, it is also appended to the output."""
        row = read_row(logits, bitmask, "logits", self._vocab)
        if self._attached:
            check_attached(self._attached)
        token: int = lib.sample(self._c, row, workspace(self._vocab), bool(accept))
        if type(row) is OpenRow:
            row.close()
        if token < 0:
            raise self._failure(-token, row, HISTORY_FULL)
        return token

    def sample_at(self, logits: Logits, u: float, bitmask: Array | None = None) -> int:
        """Draws with the caller's random number u, from the cumulative probabilities by id."""
        token = ffi.new("int32_t *")
        self._step(lib.lk_sample_at, logits, bitmask, require.below_one("u", u), token)
        return int(token[0])

    def sample_logprobs(
        self,
        logits: Logits,
        bitmask: Array | None = None,
        *,
        top_n: int = 0,
        mode: LogprobsMode = "raw",
        accept: bool = False,
    ) -> Logprobs:
        """`sample`, with logprobs of the logits as given ("raw") or as drawn from ("processed")."""
        request, token = LogprobsRequest(top_n, mode, self._vocab), ffi.new("int32_t *")
        self._step(lib.sample_logprobs, logits, bitmask, token, request.c, bool(accept))
        return request.result(token[0])

    def edited(self, logits: Logits, bitmask: Array | None = None) -> Floats:
        """The logits after bans (-inf), biases and penalties, and before the temperature."""
        out = np.empty(self._vocab, np.float32)
        self._step(lib.lk_edited, logits, bitmask, c.pointer(out))
        return out

    def distribution(self, logits: Logits, bitmask: Array | None = None) -> Floats:
        """The probabilities that the draw would use, exactly 0 for dropped tokens."""
        out = np.empty(self._vocab, np.float32)
        self._step(lib.lk_distribution, logits, bitmask, c.pointer(out))
        return out

    def survivors(
        self, logits: Logits, bitmask: Array | None = None, *, limit: int | None = None
    ) -> tuple[Ids, Floats]:
        """The ids and probabilities of the tokens that could be drawn, from the likeliest."""
        n = self._vocab if limit is None else min(require.integer("limit", limit), self._vocab)
        ids, probs, count = np.empty(n, np.int32), np.empty(n, np.float32), ffi.new("size_t *")
        self._step(lib.lk_survivors, logits, bitmask, c.pointer(ids), c.pointer(probs), n, count)
        return ids[: count[0]].copy(), probs[: count[0]].copy()

    def entropy(self, logits: Logits, bitmask: Array | None = None) -> float:
        """The entropy of the distribution that the draw would use, in nats."""
        entropy = ffi.new("double *")
        self._step(lib.lk_entropy, logits, bitmask, entropy)
        return float(entropy[0])

    @locked  # until the trace has been read, as it points to the names of the caller's stages
    def trace(
        self,
        logits: Logits,
        bitmask: Array | None = None,
        *,
        top_n: int = 10,
        ids: Array | None = None,
    ) -> Trace:
        """What each ban, penalty and stage does to the `top_n` highest logits, or to `ids`."""
        chosen = None if ids is None else token_ids(ids, "ids", self._vocab)
        n = min(require.integer("top_n", top_n), self._vocab) if chosen is None else len(chosen)
        tokens = ffi.new("lk_trace_token[]", n)
        trace = c.struct("lk_trace", ids=c.pointer(chosen), n=n, tokens=tokens)
        self._run_step(lib.lk_sample_trace, logits, bitmask, trace)
        return read_trace(trace)

    def _run_step(self, function: Any, logits: Any, bitmask: Any, *arguments: Any) -> None:
        row = read_row(logits, bitmask, "logits", self._vocab)
        check_attached(self._attached)
        status = function(self._c, row, workspace(self._vocab), *arguments)
        close(row)
        if status:
            may_accept = function is lib.sample_logprobs
            raise self._failure(status, row, HISTORY_FULL if may_accept else "")

    _step = locked(_run_step)

    def _failure(self, status: int, row: Row, invalid: str = "") -> BaseException:
        error = failure(status, fault_in(self._vocab, row) or invalid)
        if status == lib.LK_ERR_NAN and self.diversity is not None:
            return NanError(f"an embedding of the diversity holds NaN or an infinity, or {error}")
        return error

    # ---- Copies and saving

    def copy(self, *, stream: int | None = None) -> "Sampler":
        """A sampler that draws what this one would, unless it is given another stream."""
        clone = Sampler(self._vocab, seed=0)
        clone.copy_from(self)
        if stream is not None:
            clone.stream = stream
        return clone

    def copy_from(self, other: "Sampler") -> None:
        """Becomes a copy of another sampler, reusing this one's memory."""

        def copy() -> int:
            attach = partial(object.__setattr__, self, "_attached", dict(other._attached))
            return uninterrupted(partial(lib.lk_sampler_copy, self._c, other._c), attach)

        status = call_locked(copy, changes=[self], reads=require_samplers([other]))
        check(status, f"the vocabularies differ: {self._vocab} and {other._vocab}")

    @locked_to_read
    def save(self) -> bytes:
        """The whole sampler, as bytes that `load` and the C library read on any platform.

        They leave out a dense_bias, a diversity, a watermark and stages.
        """
        data = bytearray(c.result(lib.lk_sampler_save, self._c, ffi.NULL, 0))
        c.result(lib.lk_sampler_save, self._c, ffi.from_buffer(data), len(data))
        return bytes(data)

    @staticmethod
    def load(data: bytes, **left_out: Any) -> "Sampler":
        """The sampler that `save` wrote. Give it again, as keywords, what that left out."""
        for name in left_out.keys() - ATTACHED:
            takes = f"load takes {', '.join(ATTACHED)}"
            raise TypeError(f"{name!r} comes from the bytes, if it is a setting; {takes}")
        return Sampler._unpickled(data, left_out)

    @classmethod
    def _unpickled(cls, data: bytes, left_out: dict[str, Any]) -> "Sampler":
        """Pickles name this method, so it keeps its name and arguments."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"a saved sampler is bytes, not {type(data).__name__}")
        sampler, saved = cls.__new__(cls), ffi.from_buffer(bytes(data))
        vocab = c.result(lib.lk_saved_vocab, saved, len(saved))
        Sampler.__init__(sampler, vocab, seed=0, **left_out)
        if (status := lib.lk_sampler_restore(sampler._c, saved, len(saved))) == lib.LK_ERR_MISMATCH:
            needs = f"those of {', '.join(ATTACHED)} that the saved sampler had"
            raise ArgumentError(f"load needs {needs}, and no other")
        check(status)
        return sampler

    @locked_to_read
    def __reduce__(self) -> Any:
        attached = {name: each.value for name, each in self._attached.items()}
        own = {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES}
        return type(self)._unpickled, (self.save(), attached), own or None

    def __deepcopy__(self, memo: object = None) -> "Sampler":
        return self.copy()

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        shorten = reprlib.Repr()
        shorten.maxtuple, shorten.maxother = 10, 200
        keywords = {"seed": self.seed, **({"stream": self.stream} if self.stream else {})}
        pairs = (f"{name}={shorten.repr(x)}" for name, x in (keywords | self.settings).items())
        return f"Sampler({self._vocab}, {', '.join(pairs)})"

    def __setattr__(self, name: str, value: Any) -> None:
        # A misspelt setting would otherwise be stored, and silently do nothing.
        if type(self) is Sampler and not name.startswith("_") and not hasattr(Sampler, name):
            raise AttributeError(require.unknown("setting", name, SETTINGS))
        super().__setattr__(name, value)

    if TYPE_CHECKING:
        # The settings become attributes below, from the library's own table.
        def __getattr__(self, name: str) -> Any: ...


def require_samplers(samplers: Iterable[Any]) -> list[Sampler]:
    found = require.list_of("samplers", "samplers", samplers)
    for each in found:
        if not isinstance(each, Sampler):
            raise TypeError(f"a Sampler is needed, not {type(each).__name__}")
    return found


def run_steps(
    samplers: list[Sampler], rows: list[Row], call: Any, also_lock: Sequence[Lockable] = ()
) -> int:
    """The status of a call into C that runs these samplers on these rows."""

    def checked_call() -> int:
        for sampler in samplers:
            if sampler._attached:
                check_attached(sampler._attached)
        return int(call())

    status = call_locked(checked_call, [*samplers, *also_lock])
    close(*rows)
    return status


def _publish_settings() -> None:
    """Makes each setting an attribute, and a keyword that help() and notebooks can show."""
    keywords = list(inspect.signature(Sampler).parameters.values())[:-1]
    for name, setting in SETTINGS.items():
        setattr(Sampler, name, setting.as_property())
        keywords.append(keywords[-1].replace(name=name, default=setting.default, annotation=Any))
    Sampler.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]


_publish_settings()
_OWN_ATTRIBUTES = frozenset(vars(Sampler(1, seed=0)))  # a pickle keeps any others, a subclass's
