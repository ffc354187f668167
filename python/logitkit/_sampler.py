"""Opens the samplers that release 0.2.0 pickled, which name this module and function."""

from typing import Any

from ._sampling.sampler import Sampler


def _rebuilt(kind: type[Sampler], data: bytes, outside: dict[str, Any], _biases: Any) -> Sampler:
    """The last argument repeats biases that `data` holds too."""
    return kind._unpickled(data, outside)
