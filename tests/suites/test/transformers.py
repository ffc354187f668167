"""The wheel inside transformers' generate, on tiny models, under three of its versions."""

import pytest

from tests.suites import transformers_versions as versions
from tools.dev import wheel

PACKAGES = wheel.PACKAGES


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return versions.install(tmp_path_factory.mktemp("site"))


@pytest.mark.parametrize("version", [*versions.OLDER, versions.NEWEST])
def test_the_package(version, installed, inner_pytest):
    """./dev conform architectures runs the other files under the older versions too."""
    python, under = installed
    files = [] if version == versions.NEWEST else ["test_settings.py", "test_seeds.py"]
    inner_pytest(python, "tests/integrations/transformers", under(version), *files)
