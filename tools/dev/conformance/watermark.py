"""The watermark's tokens and p-values, against vLLM's sampler and detector."""

from collections.abc import Iterator

from ..outcomes import Outcome
from . import compare, library
from .peers import python_for


def check() -> Iterator[Outcome]:
    yield compare("each detector finds both texts", python_for("vllm"), "watermark", library())
