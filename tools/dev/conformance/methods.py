"""Beam search and guidance on a real model, beside transformers."""

from collections.abc import Iterator

from ..outcomes import Outcome
from . import compare, library
from .peers import python_for


def check() -> Iterator[Outcome]:
    python = python_for("transformers")
    yield compare("beam search beside generate", python, "methods", "beams", library())
    yield compare("guidance beside its processor", python, "methods", "guidance", library())
