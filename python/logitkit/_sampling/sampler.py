"""The sampler: one sequence's settings, history and random stream."""

import inspect
import reprlib
import secrets
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit._core import ffi, lib

from .._binding.arrays import (
    FLOAT,
    INT32,
    Array,
    Floats,
    Ids,
    Logits,
    OpenRow,
    close,
    fault_of,
    from_buffer,
    read_row,
    token_ids,
)
from .._binding.errors import (
    ArgumentError,
    NanError,
    check,
    choice,
    failure,
    listed,
    real,
    unknown,
    whole,
)
from .._binding.library import MAX_HISTORY, MAX_VOCAB, PRESETS
from .._binding.threads import Guarded, at_once, holding, locked, reading, workspace
from .logprobs import Logprobs, LogprobsMode, LogprobsRequest
from .saving import check_outside, outside_of, restore, saved, vocab_of
from .settings import SETTINGS, Change, Configured, Setting, check_borrowed, snapshot
from .trace import Trace, read_trace

HISTORY_FULL = f"a history holds at most {MAX_HISTORY} tokens"


class Sampler(Configured):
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
        super().__init__()
        self._vocab = whole("vocab", vocab, 1, MAX_VOCAB)
        made = ffi.new("lk_sampler **")
        check(lib.lk_sampler_create(self._vocab, 0, made))
        self._c = ffi.gc(made[0], lib.lk_sampler_destroy)
        self._token = ffi.new("int32_t *")
        self._remembered = {}
        self.reseed(seed, stream)
        presets = [preset] if isinstance(preset, str) else () if preset is None else preset
        for name in listed("preset", presets, "names"):
            self.preset(name)
        self.set(**settings)

    # ---- Settings

    @property
    def vocab(self) -> int:
        return self._vocab

    @property
    @reading
    def settings(self) -> dict[str, Any]:
        """The settings that differ from a new sampler's, as keywords for another."""
        values = {name: setting.read(self) for name, setting in SETTINGS.items()}
        return {
            name: dict(value) if isinstance(value, Mapping) else value
            for name, value in values.items()
            if value is not None
            and (SETTINGS[name].default is None or value != SETTINGS[name].default)
        }

    @locked
    def set(self, **settings: Any) -> None:
        """Changes several settings, all or none. None gives a setting its default."""
        if "diversity" in settings:  # stages run after it, which in C means being set after it
            settings["stages"] = settings.pop("stages", self.stages)
        changes = self._prepare(settings)
        # C itself leaves a setting as it was if that fails, so the last needs no undoing.
        before = {name: snapshot(self, name) for name in list(changes)[:-1]}
        if status := self._apply(changes):
            self._apply(self._prepare({name: value() for name, value in before.items()}))
            raise failure(status)

    def _prepare(self, settings: dict[str, Any]) -> dict[str, Change]:
        changes = {}
        for name, value in settings.items():
            if (setting := SETTINGS.get(name)) is None:
                raise TypeError(unknown("setting", name, SETTINGS))
            changes[name] = setting.prepare(self, setting.default if value is None else value)
        return changes

    def _apply(self, changes: dict[str, Change]) -> int:
        steps = []
        for name, change in changes.items():
            steps += [partial(function, self._c, *inputs) for function, *inputs in change.calls]
            if change.value:
                steps.append(partial(self._remembered.__setitem__, name, change))
        return at_once(*steps)

    @locked
    def preset(self, name: str) -> None:
        """Applies one of PRESETS: an engine's order and counting, or a task's starting point."""
        choice("preset", name, PRESETS)
        check(lib.lk_sampler_preset(self._c, name.encode()))

    @reading
    def _seed_and_stream(self) -> tuple[int, int]:
        seed, stream = ffi.new("uint64_t *"), ffi.new("uint32_t *")
        check(lib.lk_sampler_get_seed(self._c, seed, stream))
        return seed[0], stream[0]

    @property
    def seed(self) -> int:
        return self._seed_and_stream()[0]

    @seed.setter
    def seed(self, seed: int) -> None:
        self.reseed(seed, self.stream)

    @property
    def stream(self) -> int:
        """Samplers with one seed and different streams draw independently."""
        return self._seed_and_stream()[1]

    @stream.setter
    @locked
    def stream(self, stream: int) -> None:
        self._restart(self.seed, stream, is_random=lib.seed_is_random(self._c))

    @locked
    def reseed(self, seed: int | None = None, stream: int = 0) -> None:
        """Restarts the random numbers. Without a `seed`, the system gives a random one."""
        chosen = secrets.randbits(64) if seed is None else whole("seed", seed, 0, 2**64 - 1)
        self._restart(chosen, stream, is_random=seed is None)

    def _restart(self, seed: int, stream: int, *, is_random: bool) -> None:
        check(lib.restart(self._c, seed, whole("stream", stream, 0, 2**32 - 1), is_random))

    @property
    @reading
    def mu(self) -> float:
        """Mirostat's running state. `save` keeps it, with its past."""
        mu = ffi.new("double *")
        check(lib.lk_sampler_get_mu(self._c, mu))
        return float(mu[0])

    @mu.setter
    @locked
    def mu(self, mu: float) -> None:
        check(lib.lk_sampler_set_mu(self._c, real("mu", mu)), f"mu must be finite, not {mu}")

    # ---- History

    @property
    @reading
    def length(self) -> int:
        """The number of tokens of prompt and output that the history holds."""
        return int(lib.lk_sampler_length(self._c))

    @property
    @reading
    def prompt_length(self) -> int:
        """How many of them are prompt."""
        return int(lib.lk_sampler_prompt_length(self._c))

    @property
    @reading
    def history(self) -> Ids:
        """A copy of those tokens. An id outside the vocabulary, such as padding, reads as -1."""
        tokens = np.empty(self.length, np.int32)
        check(lib.lk_sampler_history(self._c, 0, len(tokens), from_buffer(INT32, tokens)))
        return tokens

    @property
    @reading
    def loop(self) -> int:
        """The period of a block that the output ends in `loop_count` copies of, or 0."""
        return int(lib.lk_sampler_loop(self._c))

    @property
    @reading
    def in_reasoning(self) -> bool:
        """Whether the history ends inside a thought, so that the next token belongs to it."""
        return bool(lib.lk_sampler_in_reasoning(self._c))

    @locked
    def prompt(self, tokens: Array) -> None:
        """Appends tokens, and makes all history so far the prompt. Padding ids are fine."""
        ids = from_buffer(INT32, token_ids(tokens, "the prompt"))
        check(lib.lk_sampler_prompt(self._c, ids, len(ids)), HISTORY_FULL)

    @locked
    def accept(self, tokens: int | Array) -> None:
        """Appends one token of output, or several: all or none."""
        if type(tokens) is int and 0 <= tokens < self._vocab:
            status = lib.lk_sampler_accept(self._c, tokens)
        else:
            ids = from_buffer(INT32, token_ids(tokens, "a token", self._vocab))
            status = lib.lk_sampler_accept_n(self._c, ids, len(ids))
        if status:
            raise failure(status, HISTORY_FULL)

    @locked
    def rewind(self, n: int = 1) -> None:
        """Undoes the last n tokens, of the prompt too, so that the same rows give them again.

        To draw another token in place of one, use `backtrack`. To shift a context, use `forget`.
        """
        check(lib.lk_sampler_rewind(self._c, whole("n", n, 0, self.length)))

    @locked
    def backtrack(self, n: int = 1) -> None:
        """A rewind after which no random number that was already used comes again."""
        check(lib.lk_sampler_backtrack(self._c, whole("n", n, 0, self.length)))

    @locked
    def forget(self, n: int, keep: int = 0) -> None:
        """Drops the n tokens after the first `keep`, for a context shift or endless generation.

        The random numbers, min_tokens and mirostat go on as if nothing was dropped. Penalties,
        n-grams and DRY see only what is left.
        """
        keep = whole("keep", keep, 0, self.length)
        check(lib.lk_sampler_forget(self._c, keep, whole("n", n, 0, self.length - keep)))

    @locked
    def reserve(self, tokens: int) -> None:
        """Makes room for a history of this many tokens in all."""
        check(lib.lk_sampler_reserve(self._c, whole("tokens", tokens, 0, MAX_HISTORY)))

    @locked
    def reset(self) -> None:
        """Back to default settings and no history. The stream and the memory stay.

        So does a seed that the caller gave. One that the system gave is replaced by another.
        """
        is_random = lib.seed_is_random(self._c)
        seed = secrets.randbits(64) if is_random else self.seed
        status = at_once(
            partial(lib.lk_sampler_reset, self._c),
            partial(lib.restart, self._c, seed, self.stream, is_random),
            partial(self._remembered.clear),
        )
        check(status)

    def copy(self, *, stream: int | None = None) -> "Sampler":
        """A sampler that draws what this one would, unless it is given another stream."""
        clone = Sampler(self._vocab, seed=0)
        clone.copy_from(self)
        if stream is not None:
            clone.stream = stream
        return clone

    def copy_from(self, other: "Sampler") -> None:
        """Becomes a copy of another sampler, reusing this one's memory."""
        holding([self], self._copy_from, other, only_read=samplers_in([other]))

    def _copy_from(self, other: "Sampler") -> None:
        status = at_once(
            partial(lib.lk_sampler_copy, self._c, other._c),
            partial(object.__setattr__, self, "_remembered", dict(other._remembered)),
        )
        check(status, f"the vocabularies differ: {self._vocab} and {other._vocab}")

    @reading
    def save(self) -> bytes:
        """The whole sampler, as bytes that `load` and the C library read on any platform.

        They do not hold what it only points to, such as a dense_bias, a diversity or stages.
        """
        return saved(self._c)

    @staticmethod
    def load(data: bytes, **outside: Any) -> "Sampler":
        """The sampler that `save` wrote. It needs again, as keywords, what that only pointed to."""
        check_outside(outside)
        return Sampler._unpickled(data, outside)

    @classmethod
    def _unpickled(cls, data: bytes, outside: dict[str, Any]) -> "Sampler":
        """Pickles name this method, so it keeps its name and arguments."""
        sampler = cls.__new__(cls)
        Sampler.__init__(sampler, vocab_of(data), seed=0)
        sampler.set(**outside)
        restore(sampler._c, data)
        return sampler

    # ---- The step. Each takes a row of at least `vocab` logits, and an optional bitmask.

    @locked
    def sample(self, logits: Logits, bitmask: Array | None = None, *, accept: bool = False) -> int:
        """Draws a token. With `accept`, it is also appended to the output."""
        row = read_row(logits, bitmask, "logits", self._vocab)
        if self._remembered:
            check_borrowed(self._remembered)
        token: int = lib.sample(self._c, row, workspace(self._vocab), bool(accept))
        if type(row) is OpenRow:
            row.close()
        if token < 0:
            raise self._failure(-token, fault_of(row, self._vocab) or HISTORY_FULL)
        return token

    @locked
    def sample_at(self, logits: Logits, u: float, bitmask: Array | None = None) -> int:
        """Draws with the caller's random number, along the survivors in id order."""
        if not 0 <= real("u", u) < 1:
            raise ArgumentError(f"u must be at least 0 and below 1, not {u!r}")
        token = ffi.new("int32_t *")
        self._step(lib.lk_sample_at, logits, bitmask, float(u), token)
        return int(token[0])

    @locked
    def sample_logprobs(
        self,
        logits: Logits,
        bitmask: Array | None = None,
        *,
        top_n: int = 0,
        mode: LogprobsMode = "raw",
        accept: bool = False,
    ) -> Logprobs:
        """`sample`, with logprobs of the row as given ("raw") or of the survivors ("processed")."""
        request = LogprobsRequest(top_n, mode, self._vocab)
        self._step(lib.lk_sample_logprobs, logits, bitmask, self._token, request.c, accept=accept)
        return request.result(self._token[0])

    @locked
    def edited(self, logits: Logits, bitmask: Array | None = None) -> Floats:
        """The logits after bans (-inf) and edits."""
        out = np.empty(self._vocab, np.float32)
        self._step(lib.lk_edited, logits, bitmask, from_buffer(FLOAT, out))
        return out

    @locked
    def distribution(self, logits: Logits, bitmask: Array | None = None) -> Floats:
        """The probabilities that the draw would use, exactly 0 for dropped tokens."""
        out = np.empty(self._vocab, np.float32)
        self._step(lib.lk_distribution, logits, bitmask, from_buffer(FLOAT, out))
        return out

    @locked
    def survivors(
        self, logits: Logits, bitmask: Array | None = None, *, limit: int | None = None
    ) -> tuple[Ids, Floats]:
        """The ids and probabilities of all survivors, or of the best `limit`, in rank order."""
        room = self._vocab if limit is None else min(whole("limit", limit), self._vocab)
        ids, probs = np.empty(room, np.int32), np.empty(room, np.float32)
        count = ffi.new("size_t *")
        outputs = from_buffer(INT32, ids), from_buffer(FLOAT, probs), room, count
        self._step(lib.lk_survivors, logits, bitmask, *outputs)
        return ids[: count[0]].copy(), probs[: count[0]].copy()

    @locked
    def entropy(self, logits: Logits, bitmask: Array | None = None) -> float:
        """The entropy of the distribution that the draw would use, in nats."""
        entropy = ffi.new("double *")
        self._step(lib.lk_entropy, logits, bitmask, entropy)
        return float(entropy[0])

    @locked
    def trace(
        self,
        logits: Logits,
        bitmask: Array | None = None,
        *,
        top_n: int = 10,
        ids: Array | None = None,
    ) -> Trace:
        """What each ban, edit and stage does to the raw row's best `top_n` tokens, or to `ids`."""
        if ids is None:
            chosen, n = ffi.NULL, min(whole("top_n", top_n), self._vocab)
        else:
            chosen = from_buffer(INT32, token_ids(ids, "ids", self._vocab))
            n = len(chosen)
        tokens = ffi.new("lk_trace_token[]", n)
        trace = ffi.new("lk_trace *", (ffi.sizeof("lk_trace"), chosen, n, tokens))
        self._step(lib.lk_sample_trace, logits, bitmask, trace)
        return read_trace(trace)

    def _step(
        self, function: Any, logits: Any, bitmask: Any, *outputs: Any, accept: bool = False
    ) -> None:
        row = read_row(logits, bitmask, "logits", self._vocab)
        if self._remembered:
            check_borrowed(self._remembered)
        if accept:
            status = at_once(
                partial(function, self._c, row, workspace(self._vocab), *outputs),
                partial(lib.lk_sampler_accept_n, self._c, self._token, 1),
            )
        else:
            status = function(self._c, row, workspace(self._vocab), *outputs)
        close(row)
        if status:
            raise self._failure(
                status, fault_of(row, self._vocab) or (HISTORY_FULL if accept else "")
            )

    def _failure(self, status: int, argument: str) -> BaseException:
        """The exception for a step that failed."""
        error = failure(status, argument)
        if status == lib.LK_ERR_NAN and self.diversity is not None:
            return NanError(f"an embedding of the diversity holds NaN or an infinity, or {error}")
        return error

    # ---- Python's protocols

    def __copy__(self) -> "Sampler":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "Sampler":
        return self.copy()

    @reading
    def __reduce__(self) -> Any:
        own = {name: value for name, value in vars(self).items() if name not in _INNARDS}
        return type(self)._unpickled, (self.save(), outside_of(self)), own or None

    def __repr__(self) -> str:
        shorten = reprlib.Repr()
        shorten.maxtuple, shorten.maxother = 10, 200
        keywords = {"seed": self.seed, **({"stream": self.stream} if self.stream else {})}
        pairs = (f"{name}={shorten.repr(x)}" for name, x in (keywords | self.settings).items())
        return f"Sampler({self._vocab}, {', '.join(pairs)})"

    def __setattr__(self, name: str, value: Any) -> None:
        # A misspelt setting would otherwise be stored, and silently do nothing.
        if type(self) is Sampler and not name.startswith("_") and not hasattr(Sampler, name):
            raise AttributeError(unknown("setting", name, SETTINGS))
        super().__setattr__(name, value)

    if TYPE_CHECKING:
        # The settings become attributes below, from the library's own table.
        def __getattr__(self, name: str) -> Any: ...


def samplers_in(samplers: Iterable[Any]) -> list[Sampler]:
    found = listed("samplers", samplers, "samplers")
    for each in found:
        if not isinstance(each, Sampler):
            raise TypeError(f"a Sampler is needed, not {type(each).__name__}")
    return found


def using(
    samplers: list[Sampler], function: Any, *inputs: Any, also: Iterable[Guarded] = ()
) -> int:
    """Calls a C function that runs several samplers' steps, and returns its status."""

    def call() -> int:
        for sampler in samplers:
            check_borrowed(sampler._remembered)
        return int(function(*inputs))

    return holding([*samplers, *also], call)


def _attribute(name: str, setting: Setting) -> property:
    read = reading(setting.read)
    return property(read, lambda sampler, value: sampler.set(**{name: value}), doc=setting.meaning)


def _publish_settings() -> None:
    """Makes each setting an attribute, and a keyword that help() and notebooks can show."""
    keywords = []
    for name, setting in SETTINGS.items():
        setattr(Sampler, name, _attribute(name, setting))
        keywords.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=setting.default)
        )
    signature = inspect.signature(Sampler)
    fixed = list(signature.parameters.values())[:-1]
    Sampler.__signature__ = inspect.Signature([*fixed, *keywords])  # type: ignore[attr-defined]


_publish_settings()
_INNARDS = frozenset(vars(Sampler(1, seed=0)))
