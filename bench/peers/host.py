"""Makes Python functions contestants of the C harness, on its rows and in its timing loop."""

import ctypes as ct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


class _Facts(ct.Structure):
    """foreign_case of rivals/foreign.c."""

    _fields_ = (
        ("workload", ct.c_char_p),
        ("vocab", ct.c_size_t),
        ("turns", ct.c_size_t),
        ("history", ct.c_size_t),
        ("floats", ct.POINTER(ct.c_float)),
        ("allowed", ct.POINTER(ct.c_int32)),
        ("allowed_words", ct.c_size_t),
    )


_OPEN = ct.CFUNCTYPE(ct.c_void_p, ct.c_void_p)
_PREPARE = ct.CFUNCTYPE(None, ct.c_void_p, ct.c_size_t)
_RUN = ct.CFUNCTYPE(ct.c_int, ct.c_void_p)
_CHECK = ct.CFUNCTYPE(ct.c_bool, ct.c_void_p, ct.c_size_t)
_CLOSE = ct.CFUNCTYPE(None, ct.c_void_p)


class _Contestant(ct.Structure):
    """bench_contestant of bench.h."""

    _fields_ = (
        ("name", ct.c_char_p),
        ("open", _OPEN),
        ("prepare", _PREPARE),
        ("run", _RUN),
        ("digest", ct.c_void_p),
        ("check", _CHECK),
        ("close", _CLOSE),
    )


def load(path: str) -> ct.CDLL:
    library = ct.CDLL(path)
    for function, result, arguments in (
        (library.foreign_describe, _Facts, []),
        (library.foreign_setting, ct.c_double, [ct.c_char_p]),
        (library.bench_token, ct.c_int32, [ct.c_size_t]),
        (library.bench_could_draw, ct.c_bool, [ct.c_size_t, ct.c_int32]),
    ):
        function.restype, function.argtypes = result, [ct.c_void_p, *arguments]
    return library


class Case:
    """The open case. `row` and `bitmask` are views of the buffers that each turn rewrites."""

    def __init__(self, library: ct.CDLL, address: int) -> None:
        facts = library.foreign_describe(address)
        self.library, self._address = library, address
        self.workload: str = facts.workload.decode()
        self.history: int = facts.history
        self.turns: int = facts.turns
        self.row: Any = np.ctypeslib.as_array(facts.floats, (facts.vocab,))
        self.bitmask: Any = None
        if facts.allowed:
            self.bitmask = np.ctypeslib.as_array(facts.allowed, (facts.allowed_words,))

    def setting(self, name: str) -> float:
        return float(self.library.foreign_setting(self._address, name.encode()))

    def tokens(self, count: int) -> list[int]:
        return [self.library.bench_token(self._address, index) for index in range(count)]

    def could_draw(self, turn: int, token: int) -> bool:
        return bool(self.library.bench_could_draw(self._address, turn, token))


@dataclass(frozen=True)
class Call:
    """Only `run` is timed. `check` gets the turn, and what `run` returned."""

    run: Callable[[], Any]
    check: Callable[[int, Any], Any]
    prepare: Callable[[int], None] = lambda _turn: None


Calls = Mapping[str, Callable[[Case], Call]]


class Rival:
    """A peer, registered with the harness. It must outlive the run."""

    def __init__(self, library: ct.CDLL, name: str, calls: Calls) -> None:
        self._library, self._calls = library, calls
        self._answer: Any = None
        self._contestant = _Contestant(
            name.encode(),
            _OPEN(self._open),
            _PREPARE(self._prepare),
            _RUN(self._run),
            None,
            _CHECK(self._check),
            _CLOSE(lambda _state: None),
        )
        library.bench_add_rival(ct.byref(self._contestant))

    def _open(self, address: int) -> int:
        case = Case(self._library, address)
        self._call = self._calls[case.workload](case)
        return address

    def _prepare(self, _state: int, turn: int) -> None:
        self._answer = None  # freeing the last answer is no part of the next call
        self._call.prepare(turn)

    def _run(self, _state: int) -> int:
        self._answer = self._call.run()
        return 0

    def _check(self, _state: int, turn: int) -> bool:
        return bool(self._call.check(turn, self._answer))
