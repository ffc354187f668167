"""Which cases a benchmark run holds."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from . import rows as real
from .bench_cases import (
    HOSTILE,
    ORDINARY,
    REAL_RANGES,
    SIZES,
    TENFOLD_SIZE,
    USUAL_SIZE,
    Case,
    real_rows_name,
)
from .bench_targets import RACES, TARGETS
from .shell import DevError

LEAST_ROWS = 16
PLOTTED = (
    ("greedy", "medium"),
    ("chat", "medium"),
    ("penalties_8k", "medium"),
    ("top_p", "broad"),
    ("draw", "broad"),
    ("lk_softmax", "broad"),
)

# Each case, and whether its rivals run too.
Plan = dict[Case, bool]


@dataclass(frozen=True)
class Catalogue:
    """What the benchmark program can run here."""

    backends: list[str]  # the best is last
    usual_rows: dict[str, str]  # by workload
    settings: dict[str, str]

    @classmethod
    def parse(cls, listing: str) -> "Catalogue":
        lines = [line.split("\t") for line in listing.splitlines()]
        workloads = [line[1:] for line in lines if line[0] == "workload"]
        return cls(
            [line[1] for line in lines if line[0] == "backend"],
            {name: rows for name, rows, _ in workloads},
            {name: settings for name, _, settings in workloads},
        )

    def usual(self, workload: str) -> list[Case]:
        """The workload on the rows of each of its targets, or else on its own."""
        kinds = [t.nucleus for t in TARGETS if t.workload == workload and t.nucleus]
        return [
            Case(workload, rows, backend=self.backends[-1])
            for rows in kinds or [self.usual_rows[workload]]
        ]

    def targeted(self) -> list[Case]:
        workloads = dict.fromkeys(target.workload for target in TARGETS)
        return [case for workload in workloads for case in self.usual(workload)]


def _varied(cases: Iterable[Case], **axes: Sequence[str | int]) -> Iterator[Case]:
    """Each case with every combination of these fields' values."""
    for case, values in itertools.product(cases, itertools.product(*axes.values())):
        yield case._replace(**dict(zip(axes, values, strict=True)))  # type: ignore[arg-type]


def _on_real_rows(cases: Iterable[Case], models: Iterable[str]) -> Iterator[Case]:
    """A target that names a nucleus gets the real rows that are like it. Others get them all."""
    sizes = real.saved(groups=True)
    by_nucleus = {target.workload for target in TARGETS if target.nucleus}
    for case, model in itertools.product(cases, models):
        if (model == real.GROUPS) != case.workload.startswith("method_"):
            continue
        if case.workload not in by_nucleus:
            yield case._replace(rows=model, vocab=sizes[model])
        elif case.rows in REAL_RANGES:
            least, greatest = REAL_RANGES[case.rows]
            if sum(least <= size <= greatest for size in real.nuclei(model)) >= LEAST_ROWS:
                yield case._replace(rows=real_rows_name(model, case.rows), vocab=sizes[model])


def _plan(with_rivals: Iterable[Case], without: Iterable[Case] = ()) -> Plan:
    """Cases on the same rows go together, so that the rows are made once."""
    plan = {**dict.fromkeys(without, False), **dict.fromkeys(with_rivals, True)}
    return dict(sorted(plan.items(), key=lambda i: (i[0].vocab, i[0].rows, i[0].dtype)))


def quick(catalogue: Catalogue) -> Plan:
    targeted = catalogue.targeted()
    plotted = [case for case in targeted if case[:2] in PLOTTED]
    races = [case for workload in RACES for case in catalogue.usual(workload)]
    model = [model for model, vocab in real.saved().items() if vocab > 100_000][:1]
    ends = _varied(plotted, vocab=[SIZES[0], SIZES[-1]])
    return _plan([*targeted, *races, *ends], _on_real_rows(targeted, model))


def suite(catalogue: Catalogue, *, full: bool) -> Plan:
    every = [case for workload in catalogue.usual_rows for case in catalogue.usual(workload)]
    targeted = catalogue.targeted()
    kernels = [case for case in every if case.workload.startswith("lk_")]
    plotted = [case for case in targeted if case[:2] in PLOTTED]
    vector_backends = catalogue.backends[1:] or catalogue.backends

    with_rivals = [
        *every,
        *_varied(targeted, vocab=SIZES),
        *_varied(targeted, cache=["cold"]),
        *_varied(
            [c for c in targeted if c[:2] in (("top_p", "broad"), ("top_p", "flat"))],
            dtype=["bf16"],
        ),
        *_on_real_rows(targeted, real.saved()),
        *_on_real_rows(every, real.saved(groups=True).keys() & {real.GROUPS}),
    ]
    without = [
        *_varied(every, backend=catalogue.backends),
        *_varied([*targeted, *kernels], dtype=["f16", "bf16"]),
        *_varied(kernels, vocab=[SIZES[0], SIZES[-1]]),
    ]
    if full:
        without += [
            *_varied(plotted, vocab=SIZES, backend=catalogue.backends),
            *_varied(targeted, vocab=[SIZES[0], SIZES[-1]], cache=["cold"]),
            *_varied(targeted, rows=[*ORDINARY, *HOSTILE], backend=vector_backends),
            *_varied(targeted, vocab=[TENFOLD_SIZE]),
        ]
    return _plan(with_rivals, without)


def _on_rows(cases: list[Case], name: str, sizes: Sequence[int]) -> Iterable[Case]:
    models = real.saved(groups=True)
    groups = {"ordinary": ORDINARY, "hostile": HOSTILE}
    if name == "usual":
        return _varied(cases, vocab=sizes)
    if name in (*groups, *ORDINARY, *HOSTILE):
        return _varied(cases, rows=groups.get(name, [name]), vocab=sizes)
    model = name.partition(":")[0]
    if name in models or (name == "real" and models):
        return _on_real_rows(cases, models if name == "real" else [name])
    if model in models:
        return _varied(cases, rows=[name], vocab=[models[model]])
    known = ", ".join(("usual", *groups, *ORDINARY, *HOSTILE, *models))
    raise DevError(f"there are no rows {name!r}; there are {known}. ./dev rows fetches real ones")


def chosen(
    cases: list[Case],
    rows: Sequence[str] = ("usual",),
    sizes: Sequence[int] = (USUAL_SIZE,),
    **axes: Sequence[str],
) -> Plan:
    """The cases in every combination of rows, sizes and the other fields of a case."""
    on_rows = [case for name in rows for case in _on_rows(cases, name, sizes)]
    return _plan(_varied(on_rows, **axes))
