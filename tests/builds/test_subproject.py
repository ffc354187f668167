"""The library as a meson subproject, from a git URL and from a folder, under gcc and clang."""

import pytest

from tests.builds import engine
from tests.support import programs


@pytest.mark.parametrize("cc", ["gcc", pytest.param("clang", marks=programs.only_when_long)])
def test_from_a_git_url_and_then_from_a_folder(cc, tmp_path):
    url, source = engine.repository(tmp_path / "logitkit").as_uri(), engine.copy_to(tmp_path)
    build, wrap = source / "build", source / "subprojects" / "logitkit.wrap"
    build.mkdir()
    wrap.parent.mkdir()
    setup = ["meson", "setup", "--force-fallback-for=logitkit", build, source]

    wrap.write_text(f"[wrap-git]\nurl = {url}\nrevision = main\n")
    engine.works(build, setup, ["ninja"], env=engine.COMPILERS[cc])

    # The clone stays behind as a plain folder, and its objects need no second build.
    wrap.unlink()
    for program in engine.PROGRAMS:
        (build / program).unlink()
    engine.works(build, [*setup, "--reconfigure"], ["ninja"], env=engine.COMPILERS[cc])
