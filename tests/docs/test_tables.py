"""The manual's tables say what the library does."""

import itertools
import math
import re

import numpy as np
import pytest

import logitkit as lk
from logitkit._core import ffi, lib
from tools.dev.paths import ROOT


def read(name):
    return (ROOT / "docs/reference" / name).read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def page():
    return read("parameters.md")


@pytest.mark.parametrize("parameter", lk.PARAMETERS.values(), ids=lk.PARAMETERS)
def test_a_parameter_has_its_default_its_range_and_its_names_in_other_engines(parameter, page):
    assert f"\n| `{parameter.name}` | {parameter.default:g} | {parameter.range} | " in page
    section = page.partition("## Names in other engines")[2].partition("\n## ")[0]
    assert f"`{parameter.name}`" in section


def test_the_tables_hold_no_other_parameter(page):
    heading = re.escape("| name | default | range | effect |\n|---|---|---|---|")
    assert "".join(re.findall(rf"{heading}((?:\n\|.*)+)", page)).count("\n") == len(lk.PARAMETERS)


@pytest.mark.parametrize("preset", lk.PRESETS)
def test_a_preset_is_listed_and_a_task_has_its_values(preset, page):
    s = lk.Sampler(1, preset=preset)
    values = s.temperature, s.top_p, s.frequency_penalty, s.presence_penalty
    cells = "" if s.temperature == 1 else "".join(f"| {it:g} " for it in values) + "|\n"
    assert f"\n| `{preset}` {cells}" in page


def test_the_example_of_a_trace_is_true(page):
    sampler = lk.Sampler(4, repetition_penalty=2, top_p=0.7)
    sampler.accept(1)
    trace = sampler.trace(np.float32([3, 2.5, 2, 1]))
    token = trace.tokens[1]
    for phase in trace.phases:
        cell = token.after[phase.name]
        row = f"\n| {phase.name} | {phase.survivors} | {phase.kept:.3f} | {phase.entropy:.3f} |"
        assert f"{row} {cell.logit:.2f} | {cell.prob:.3f} | {cell.rank} |\n" in page
    assert f'`tokens[1].dropped_by` is `"{token.dropped_by}"`' in page


def entries(describe):
    return itertools.takewhile(bool, map(describe, itertools.count()))


def row_of(field):
    def text(pointer):
        return ffi.string(pointer).decode()

    def number(value):
        return "" if math.isnan(value) else f"{value:.10g}"

    engines = [
        text(it) for i, it in enumerate(entries(lib.lk_engine_name)) if field.engines >> i & 1
    ]
    setting = f"`{text(field.setting)}`" if field.setting else text(field.form)
    ends = [number(end) for end in (field.least, field.greatest) if math.isfinite(end)]
    is_open = math.isfinite(field.least) and not math.isfinite(field.greatest)
    cells = [f"`{text(field.name)}`", ", ".join(engines), setting]
    cells += [number(field.initial), number(field.off), " to ".join(ends) + " or more" * is_open]
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells)


def test_the_page_of_requests_lists_the_librarys_fields_and_no_others():
    table = "\n".join(map(row_of, entries(lib.lk_field_describe)))
    page = read("requests.md") + "\n"
    if f"-|\n{table}\n\n" not in page:
        pytest.fail(f"its table should be:\n{table}", pytrace=False)
