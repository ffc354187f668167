"""What the library says of itself: its parameters, presets, stages and backends."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from logitkit._core import ffi, lib

from .errors import UnsupportedError, failure, text


@dataclass(frozen=True)
class Parameter:
    """A number that a sampler takes. `range` says in words which values are allowed."""

    name: str
    meaning: str
    range: str
    default: float
    least: float
    greatest: float
    whole: bool

    @property
    def is_switch(self) -> bool:
        return self.whole and (self.least, self.greatest) == (0, 1)


_FLOAT32_MAX = np.finfo(np.float32).max.item()


def as_stored(parameter: Parameter, value: float) -> float:
    """The penalties are rounded to float32 before their range is checked."""
    return float(ffi.cast("float", value)) if parameter.greatest == _FLOAT32_MAX else value


def as_typed(parameter: Parameter, value: float) -> float:
    """A stored value as it would be typed: True, 40, or 1.2 for the float32 nearest to that."""
    if parameter.whole:
        return bool(value) if parameter.is_switch else int(value)
    if parameter.greatest == _FLOAT32_MAX:
        return float(str(np.float32(value)))
    return value


def _until_null(entry: Callable[[int], Any]) -> Iterator[Any]:
    return itertools.takewhile(lambda found: found != ffi.NULL, map(entry, itertools.count()))


def _names(entry: Callable[[int], Any]) -> tuple[str, ...]:
    return tuple(map(text, _until_null(entry)))


def _parameter(info: Any) -> Parameter:
    words = (text(info.name), text(info.meaning), text(info.range))
    default = int(info.initial) if info.whole else info.initial
    return Parameter(*words, default, info.least, info.greatest, info.whole)


PARAMETERS: Mapping[str, Parameter] = MappingProxyType(
    {each.name: each for each in map(_parameter, _until_null(lib.lk_param_describe))}
)
PRESETS = _names(lib.lk_preset_name)
STAGES = _names(lib.lk_stage_name)
VERSION = text(lib.lk_version())
MAX_VOCAB: int = lib.LK_MAX_VOCAB
MAX_HISTORY: int = lib.LK_MAX_HISTORY


def backend() -> str:
    """The backend in use: "scalar", "portable", "avx2", "avx512" or "neon"."""
    return text(lib.lk_backend())


def backends() -> tuple[str, ...]:
    """The backends that this CPU can run, from "scalar" to the best."""
    return _names(lib.lk_backend_available)


def cpu_features() -> tuple[str, ...]:
    """The features that matter here and that both the CPU and the system support."""
    return _names(lib.lk_cpu_feature)


def select_backend(name: str) -> None:
    """Switches the whole process to a backend, or to the best with "auto"."""
    if not isinstance(name, str):
        raise TypeError(f"a backend's name is a string, not {name!r}")
    status = lib.lk_backend_select(name.encode())
    choices = f"choose from auto, {', '.join(backends())}"
    if status == lib.LK_ERR_UNSUPPORTED:
        raise UnsupportedError(f"this CPU cannot run the backend {name!r}; {choices}")
    if status:
        raise failure(status, f"there is no backend {name!r}; {choices}")
