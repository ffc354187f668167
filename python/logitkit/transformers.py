"""Our sampler inside transformers' `generate`.

    from logitkit.transformers import generate
    output = generate(model, **inputs, do_sample=True, top_p=0.9, dry_multiplier=0.8)

This module sorts the arguments into ours and transformers'. `_decoding` runs each call.
"""

import warnings
from typing import Any

import transformers
from transformers import GenerationConfig, LogitsProcessorList, StopStringCriteria

from ._decoding import Decoding, Tripwire
from ._errors import UnsupportedError, whole
from ._generation_config import WARPERS, entries, governs_sampling, ids_in
from ._request import Request
from ._settings import SETTINGS

__all__ = ["generate", "generate_arguments"]


def generate(model: Any, inputs: Any = None, generation_config: Any = None, **kwargs: Any) -> Any:
    """`model.generate`, with our sampler. See `generate_arguments`."""
    return model.generate(**generate_arguments(model, inputs, generation_config, **kwargs))


def generate_arguments(
    model: Any,
    inputs: Any = None,
    generation_config: Any = None,
    *,
    seed: int | None = None,
    preset: str | list[str] | None = None,
    head: bool = False,
    **kwargs: Any,
) -> dict[str, Any]:
    """Rewrites the arguments of `model.generate` or a pipeline, so that our sampler draws.

    The result serves any number of calls. Keywords override `preset`, then `generation_config`,
    then the model's own. Any of a Sampler's settings may be among them. Row i draws from stream i
    of `seed`, which by default each call takes from torch's generator. A setting that we lack
    raises UnsupportedError.

    With `head`, tokens are drawn straight from the hidden state wherever that is quicker. The
    first such call on a model takes some seconds to build its index.
    """
    if not isinstance(head, bool):
        raise TypeError(f"head must be True or False, not {head!r}")
    _refuse_other_loops(kwargs)
    own, given = entries(model.generation_config), entries(generation_config or {})
    keys = {*vars(GenerationConfig()), *vars(model.generation_config), *given, *SETTINGS}
    keywords = {key: kwargs.pop(key) for key in [*kwargs] if key in keys}
    request = Request(own | given, preset, keywords)
    config, asked = request.config, given | keywords
    if config.get("cache_implementation") == "paged":
        raise UnsupportedError("logitkit cannot sample with cache_implementation='paged'")
    if unused := request.ignored(asked):
        warnings.warn(f"without do_sample=True, greedy decoding ignores {unused}", stacklevel=2)

    arguments = kwargs | {key: value for key, value in asked.items() if not governs_sampling(key)}
    arguments.pop("transformers_version", None)
    arguments |= _stock_sampling_off(own, config.get("num_return_sequences") or 1)
    if inputs is not None:
        arguments["inputs"] = inputs
    if stop_tokens := ids_in(keywords.get("stop_tokens")):
        arguments["eos_token_id"] = ids_in(config.get("eos_token_id")) + stop_tokens
    criteria = []
    if config.get("stop_strings") is not None and kwargs.get("tokenizer") is not None:
        # Beside a custom_generate, generate loses its tokenizer before it makes this criterion.
        criteria.append(StopStringCriteria(kwargs["tokenizer"], config["stop_strings"]))
        arguments["stop_strings"] = None
    processors = LogitsProcessorList([*(kwargs.get("logits_processor") or ()), Tripwire()])
    decoding = Decoding(request, seed, head, criteria)
    return arguments | {"logits_processor": processors, "custom_generate": decoding}


def _refuse_other_loops(kwargs: dict[str, Any]) -> None:
    # Before 5, a GenerationConfig cannot tell a value that was set from a default.
    if int(transformers.__version__.partition(".")[0]) < 5:
        raise UnsupportedError(
            f"logitkit needs transformers 5 or later, not {transformers.__version__}"
        )
    for name in ("assistant_model", "custom_generate"):
        if kwargs.get(name) is not None:
            raise UnsupportedError(f"logitkit cannot sample inside a generate that has {name}")


def _stock_sampling_off(own: dict[str, Any], sequences: int) -> dict[str, Any]:
    """The keywords under which generate makes none of its own processors."""
    return {
        **dict.fromkeys([*WARPERS, *filter(governs_sampling, own)]),
        **({"min_length": 0} if "min_length" in own else {}),  # generate subtracts from it
        "num_beams": 1,
        "num_return_sequences": whole("num_return_sequences", sequences, 1),
        "do_sample": sequences > 1,  # or generate would refuse to repeat the rows
    }
