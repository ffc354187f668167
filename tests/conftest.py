"""Makes pytest tests of the C programs' tests. support/programs.py says how to ask for them."""

import pytest

from tests.support import programs


@pytest.fixture(scope="session")
def _finished_runs():
    return {}


@pytest.fixture
def c_test(request, _finished_runs):
    """A function that passes, fails or skips as this C test does in the build that it is given.

    Starting a program is slow under emulation and sanitizers. So the first call runs all the C
    tests that were selected for this pytest function, and the others only read their verdicts.
    """

    def check(build, **how):
        key = request.function, repr((build, how))
        if key not in _finished_runs:
            _finished_runs[key] = None
            siblings = [it for it in request.session.items if it.function is request.function]
            chosen = [
                it.callspec.params["c_test"] for it in siblings if not it.get_closest_marker("skip")
            ]
            by_name = bool(request.config.option.keyword)
            _finished_runs[key] = programs.run(build, chosen, by_name=by_name, **how)
        if _finished_runs[key] is None:
            pytest.fail("its program was not built: see the first failure", pytrace=False)
        return programs.judge(request.param, _finished_runs[key])

    return check
