"""What the library says of itself: its parameters, presets, stages and backends."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from . import require
from .c import lib, names, text, until_null
from .errors import UnsupportedError, check


@dataclass(frozen=True)
class Parameter:
    """A numeric setting of a sampler. `range` says in words which values are allowed."""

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


def _parameter(info: Any) -> Parameter:
    words = (text(info.name), text(info.meaning), text(info.range))
    default = int(info.initial) if info.whole else info.initial
    return Parameter(*words, default, info.least, info.greatest, info.whole)


PARAMETERS: Mapping[str, Parameter] = MappingProxyType(
    {each.name: each for each in map(_parameter, until_null(lib.lk_param_describe))}
)
PRESETS = names(lib.lk_preset_name)
STAGES = names(lib.lk_stage_name)
VERSION = text(lib.lk_version())
MAX_VOCAB: int = lib.LK_MAX_VOCAB
MAX_HISTORY: int = lib.LK_MAX_HISTORY


def backend() -> str:
    """The backend in use: "scalar", "portable", "avx2", "avx512" or "neon"."""
    return text(lib.lk_backend())


def backends() -> tuple[str, ...]:
    """The backends that this CPU can run, from "scalar" to the best."""
    return names(lib.lk_backend_available)


def cpu_features() -> tuple[str, ...]:
    """The features that matter here and that both the CPU and the system support."""
    return names(lib.lk_cpu_feature)


def select_backend(name: str) -> None:
    """Switches the whole process to a backend, or to the best with "auto"."""
    status = lib.lk_backend_select(require.instance("a backend's name", name, str).encode())
    choices = f"choose from auto, {', '.join(backends())}"
    if status == lib.LK_ERR_UNSUPPORTED:
        raise UnsupportedError(f"this CPU cannot run the backend {name!r}; {choices}")
    check(status, f"there is no backend {name!r}; {choices}")
