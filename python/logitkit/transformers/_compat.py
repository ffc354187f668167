"""Every private name of transformers that we use, and the wrapping of its methods.

`generate` finds its decoding loop on the model's class, and `generate_arguments` may not change
the model. So the methods are wrapped where they are defined, for only as long as a call or an
enabled model needs them. A call that does not carry our keyword passes straight through.
"""

import contextlib
import copy
import functools
import inspect
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from transformers import GenerationConfig, GenerationMixin, Pipeline

# With a class attribute of this name, `generate` takes the keyword as one of its own settings, and
# puts it in the config that it makes for that call. That config reaches every loop of the call.
KEYWORD = "logitkit"

_LOOP = "input_ids logits_processor stopping_criteria generation_config"
# Each method that we wrap: its class, its name, and its first parameters.
_METHODS = {
    "build_processors": (
        GenerationMixin,
        "_get_logits_processor",
        "generation_config input_ids_seq_length encoder_input_ids prefix_allowed_tokens_fn "
        "logits_processor device model_kwargs",
    ),
    "sample": (GenerationMixin, "_sample", _LOOP),
    "search_beams": (GenerationMixin, "_beam_search", _LOOP),
    "choose_beams": (GenerationMixin, "_get_top_k_continuations", ""),
    "verify_drafts": (GenerationMixin, "_assisted_decoding", _LOOP),
    "heal_tokens": (GenerationMixin, "heal_tokens", ""),
    "batch_continuously": (GenerationMixin, "init_continuous_batching", "generation_config"),
    "run_pipeline": (Pipeline, "forward", ""),
}
_MAKE_DRAFTER = GenerationMixin, "_get_candidate_generator", ""

Wrapper = Callable[..., Any]  # it is given the original method, and then that method's arguments


@functools.cache
def warn_once(what: str) -> None:
    message = f"logitkit does not know this version of transformers' {what}, and leaves it alone"
    warnings.warn(f"{message}. A later logitkit may be faster", stacklevel=1)


@functools.cache
def parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def is_known() -> bool:
    """Whether each method is there, and takes what we expect. If not, it warns."""
    for owner, name, expected in (*_METHODS.values(), _MAKE_DRAFTER):
        method = getattr(owner, name, None)
        found = [*parameters(inspect.unwrap(method))][1:] if callable(method) else None
        if found is None or found[: len(expected.split())] != expected.split():
            warn_once("generate")
            return False
    return True


class Wrappers:
    """Keeps the methods wrapped for as long as any object that needs them is alive."""

    def __init__(self, **wrappers: Wrapper) -> None:
        self._wrappers = wrappers
        self._lock = threading.RLock()  # the garbage collector may release while we hold it
        self._users = 0
        self._undo: list[tuple[type, str, Any, Any]] = []

    def install_for(self, user: object) -> None:
        with self._lock:
            self._users += 1
            weakref.finalize(user, self._release)
            if not self._undo and is_known():
                self._replace(GenerationConfig, KEYWORD, None)
                for role, (owner, name, _) in _METHODS.items():
                    self._replace(owner, name, _wrapped(getattr(owner, name), self._wrappers[role]))

    def _replace(self, owner: type, name: str, new: Any) -> None:
        self._undo.append((owner, name, new, vars(owner).get(name)))
        setattr(owner, name, new)

    def _release(self) -> None:
        with self._lock:
            self._users -= 1
            while self._undo and not self._users:
                owner, name, ours, own = self._undo.pop()
                if vars(owner).get(name) is ours:  # else another library has wrapped ours since
                    setattr(owner, name, own) if own else delattr(owner, name)


def _wrapped(original: Any, wrapper: Wrapper) -> Any:
    @functools.wraps(original)
    def method(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(original, *arguments, **keywords)

    return method


@contextlib.contextmanager
def set_to(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    """How one wrapper tells something to another that runs inside it, on the same thread."""
    before = variable.set(value)
    try:
        yield
    finally:
        variable.reset(before)


def has_own_loop(model: Any) -> bool:
    return type(model)._sample is not GenerationMixin._sample


def given_when_built(pipeline: Any) -> dict[str, Any]:
    """The settings that `pipeline(...)` was given. Before 5.20 it does not keep them apart."""
    return dict(getattr(pipeline, "_generate_kwargs", {}))


def defaults_of(pipeline: Any) -> dict[str, Any]:
    """The defaults that it passes as keywords. Before 5.20 it passes a config instead."""
    return dict(getattr(pipeline, "_generation_defaults", {}))


def with_draft_processors(running: Any, model: Any, processors: Any) -> Any:
    """A shallow copy of `running` whose drafts come from `model`, under these processors.

    The loop would give the drafter its own processor, which would draw with our samplers.
    """
    copied = copy.copy(running)

    def make_drafter(**given: Any) -> Any:
        drafter = model._get_candidate_generator(**given | {"logits_processor": processors})
        if given.get("assistant_tokenizer") and hasattr(drafter, "_update_past_and_masks"):
            crop = functools.partial(_crop_enough, drafter._update_past_and_masks, drafter)
            drafter._update_past_and_masks = crop
        return drafter

    copied._get_candidate_generator = make_drafter
    return copied


def _crop_enough(crop: Any, drafter: Any, input_ids: Any, *arguments: Any, **keywords: Any) -> Any:
    """With two tokenizers, transformers crops the assistant's KV cache by a count of the target's
    tokens, which may leave the assistant no token to read."""
    has_cache = crop(input_ids, *arguments, **keywords)
    cache = drafter.assistant_kwargs.get("cache")
    if cache is not None and (excess := cache.get_seq_length() - input_ids.shape[1] + 1) > 0:
        cache.crop(-excess)
    return has_cache
