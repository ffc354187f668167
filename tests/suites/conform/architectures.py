"""A tiny model of each of transformers' architectures, with and without us."""

from collections import defaultdict
from xml.etree import ElementTree

import pytest

from tests.suites import transformers_versions as versions
from tools.dev import venvs, wheel

PACKAGES = wheel.PACKAGES


@pytest.mark.parametrize("version", versions.OLDER)
def test_every_case_under_an_older_version(version, inner_pytest, tmp_path):
    python, under = versions.install(tmp_path / "site")
    inner_pytest(python, "tests/integrations/transformers", under(version))


def test_each_architecture(inner_pytest, tmp_path):
    python = venvs.peers("numpy", "torch", "transformers", "cffi", "pytest", "timm", "diffusers")
    env = wheel.install(wheel.build(), python, tmp_path / "site") | {"OMP_NUM_THREADS": "1"}
    report = inner_pytest(python, "tests/integrations/transformers", env, "sweep_architectures.py")
    names = defaultdict(list)
    for case in ElementTree.parse(report).iter("testcase"):
        for each in case.iter("property"):
            names[each.get("value")].append(case.get("name").partition("[")[2][:-1])
    for outcome, models in sorted(names.items(), key=lambda item: -len(item[1])):
        print(f"{len(models)} LM heads {outcome}", *([] if outcome == "skipped" else models))
    assert len(names["skipped"]) > sum(map(len, names.values())) / 2
