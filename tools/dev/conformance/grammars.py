"""Generation under real bitmasks from xgrammar and llguidance."""

from collections.abc import Iterator

from ..outcomes import Outcome
from . import compare, library
from .peers import python_for


def check() -> Iterator[Outcome]:
    for peer in ("xgrammar", "llguidance"):
        yield compare(peer, python_for(peer), "grammars", peer, library())
