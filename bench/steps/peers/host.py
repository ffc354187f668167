"""Makes Python functions contestants of the C harness, on its rows and in its timing loop."""

import ctypes as ct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


class _Job(ct.Structure):
    """The first fields of bench_job, in bench.h."""

    _fields_ = (
        ("name", ct.c_char_p),
        *((name, ct.c_size_t) for name in ("vocab", "history", "turn", "turns")),
        ("text", ct.POINTER(ct.c_int32)),
        ("floats", ct.POINTER(ct.c_float)),
        ("logits", ct.c_void_p),
        ("count", ct.c_size_t),
        ("dtype", ct.c_int),
        ("allowed", ct.POINTER(ct.c_int32)),
        ("allowed_words", ct.c_size_t),
    )


_CALL, _TEST, _DO = (ct.CFUNCTYPE(result, ct.c_void_p) for result in (ct.c_int, ct.c_bool, None))


class _Contestant(ct.Structure):
    """bench_contestant of bench.h."""

    _fields_ = (
        ("name", ct.c_char_p),
        ("call", _CALL),
        ("open", _TEST),
        ("prepare", _DO),
        ("check", _TEST),
        ("close", ct.c_void_p),
        ("peer", ct.c_bool),
    )


class Case:
    """The open case. `row` and `bitmask` are views of the buffers that each turn rewrites."""

    def __init__(self, library: ct.CDLL, address: int) -> None:
        self.library, self.job = library, _Job.from_address(address)
        library.bench_setting.restype = ct.c_double
        library.bench_is_step.restype = library.bench_could_draw.restype = ct.c_bool
        self.history: int = self.job.history
        self.turns: int = self.job.turns
        self.text: list[int] = self.job.text[: self.history + self.turns]
        self.row: Any = np.ctypeslib.as_array(self.job.floats, (self.job.vocab,))
        self.bitmask: Any = None
        if self.job.allowed:
            self.bitmask = np.ctypeslib.as_array(self.job.allowed, (self.job.allowed_words,))

    def setting(self, name: str) -> float:
        return float(self.library.bench_setting(ct.byref(self.job), name.encode()))

    def is_step(self, *known: str) -> bool:
        """Whether it is a plain step, with no bitmask and no settings but these."""
        is_step = self.library.bench_is_step(ct.byref(self.job), " ".join(known).encode())
        return bool(is_step) and self.bitmask is None

    def could_draw(self, turn: int, token: int) -> bool:
        return bool(self.library.bench_could_draw(ct.byref(self.job), ct.c_size_t(turn), token))


@dataclass(frozen=True)
class Call:
    """Only `run` is timed. `check` gets the turn, and what `run` returned."""

    run: Callable[[], Any]
    check: Callable[[int, Any], Any]
    prepare: Callable[[int], None] = lambda _turn: None


Opener = Callable[[Case], Call | None]  # None for a case that the peer cannot do


def by_workload(openers: Mapping[str, Opener]) -> Opener:
    return lambda case: openers.get(case.job.name.decode(), lambda _case: None)(case)


class Rival:
    """A peer, registered with the harness. It must outlive the run."""

    def __init__(self, library: ct.CDLL, name: str, opener: Opener) -> None:
        self._library, self._opener = library, opener
        self._answer: Any = None
        hooks = _CALL(self._run), _TEST(self._open), _DO(self._prepare), _TEST(self._check)
        self._contestant = _Contestant(name.encode(), *hooks, None, True)
        library.bench_add_rival(ct.byref(self._contestant))

    def _open(self, address: int) -> bool:
        self._case = Case(self._library, address)
        if call := self._opener(self._case):
            self._call = call
        return call is not None

    def _prepare(self, _job: int) -> None:
        self._answer = None  # freeing the last answer is no part of the next call
        self._call.prepare(self._case.job.turn)

    def _run(self, _job: int) -> int:
        self._answer = self._call.run()
        return 0

    def _check(self, _job: int) -> bool:
        return bool(self._call.check(self._case.job.turn, self._answer))
