"""The wheel as a file. ./dev test python names the one that it has installed."""

import os
import zipfile
from pathlib import Path

import pytest

from tools.dev import wheel


@pytest.fixture
def built():
    return Path(os.environ["LOGITKIT_WHEEL"])


def test_the_wheel_is_typed_and_for_manylinux_and_the_stable_abi(built):
    with zipfile.ZipFile(built) as archive:
        names = "\n".join(archive.namelist())
    assert "py.typed" in names and ".cpython-" not in names
    assert f"-{wheel.OLDEST_TAG}-abi3-manylinux" in built.name


def test_the_wheel_bundles_sleef_and_hwloc_alone_with_their_licences(built):
    assert wheel.bundled(built) == {"sleef": True, "hwloc": True}
