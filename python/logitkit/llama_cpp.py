"""Makes a Llama of llama-cpp-python skip the LM head. See docs/guides/llama-cpp.md."""

import ctypes
import functools
import os
import warnings
from pathlib import Path
from typing import Any

import llama_cpp

__all__ = ["disable", "enable"]

_PLUGIN = Path(__file__).with_name("liblogitkit-llama.so")
_HOOKS = (
    *("decode", "process", "free", "get_logits", "get_logits_ith"),
    *("sampler_sample", "sampler_copy", "sampler_free"),
)


@functools.cache
def _plugin() -> ctypes.CDLL:
    return ctypes.CDLL(str(_PLUGIN))


def enable(llm: Any) -> None:
    """Speeds up every later completion, chat and `generate` of this Llama. Its text is the same."""
    if not isinstance(llm, llama_cpp.Llama):
        raise TypeError(f"llm must be a llama_cpp.Llama, not {type(llm).__name__}")
    if not _PLUGIN.exists():
        warnings.warn("logitkit is off: its plug-in needs 64-bit Linux", stacklevel=2)
        return
    library = llama_cpp.llama_cpp._lib
    handle, context = ctypes.c_void_p(library._handle), ctypes.c_void_p(llm.ctx)
    serve = _plugin().lk_llama_plugin_enable
    if not serve(handle, context, os.fsencode(llm.model_path), llm.verbose):
        return
    # Each function object is changed in place, so that every name for it leads to the hook, and no
    # reader can get a skipped row. The hooks leave other Llamas alone.
    for name in (f"llama_{hook}" for hook in _HOOKS):
        if original := getattr(library, name, None):
            hook = ctypes.cast(getattr(_plugin(), name), ctypes.c_void_p)
            ctypes.c_void_p.from_buffer(original).value = hook.value


def disable(llm: Any) -> None:
    """Undoes `enable`, if it was called."""
    if _PLUGIN.exists():
        _plugin().lk_llama_plugin_disable(ctypes.c_void_p(llm.ctx))
