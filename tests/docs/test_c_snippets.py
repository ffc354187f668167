"""The manual: its C code compiles and runs, and every link and path leads somewhere."""

import re

import pytest

from tests.docs import snippets
from tools.dev import meson, shell
from tools.dev.paths import ROOT


@pytest.mark.parametrize("compiler", [["cc", "-xc"], ["c++", "-xc++", "-std=c++17"]], ids=str)
def test_an_ignored_status_is_warned_of(compiler, tmp_path):
    code = "#include <logitkit/logitkit.h>\nvoid f(lk_sampler *s) { lk_sampler_reset(s); }\n"
    (tmp_path / "f").write_text(code)
    done = shell.attempt([*compiler, "-Iinclude", "-c", tmp_path / "f", "-o", tmp_path / "f.o"])
    assert done.returncode == 0 and "-Wunused-result" in done.stderr


# The test of the installed package compiles the code that needs logitkit-batch.
_ON_THE_CORE = [it for it in snippets.find("c") if "logitkit/batch.h" not in it.code]


@pytest.mark.parametrize("snippet", _ON_THE_CORE, ids=str)
def test_a_snippet(snippet, tmp_path):
    main = "" if "int main(" in snippet.code else "int main(void) { return 0; }\n"
    (tmp_path / "main.c").write_text(snippet.code + main, encoding="utf-8")
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-Iinclude", "-o", tmp_path / "main"]
    links = [meson.NATIVE.make("src/liblogitkit.a"), "-lsleef", "-lm"]
    shell.output(["cc", *flags, tmp_path / "main.c", *links])
    shell.output([tmp_path / "main"], cwd=tmp_path)


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("name", [*snippets.PAGES, "CHANGELOG.md"])
def test_every_link_leads_to_a_file_and_a_heading(name):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(ROOT / name))
    assert [link for link in links if not leads_somewhere(link, ROOT / name)] == []


@pytest.mark.parametrize("name", snippets.PAGES)
def test_every_source_path_in_a_page_exists(name):
    paths = re.findall(
        r"`((?:src|include/logitkit|integrations|tests|tools)/[\w./-]*)`", prose_of(ROOT / name)
    )
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_every_page_that_the_code_names_exists():
    pattern = r"docs/[a-z/-]+\.md"
    pages = shell.output(["git", "grep", "-IhoE", pattern, "--", ":!tests/released"]).split()
    assert pages
    assert {page for page in pages if not (ROOT / page).exists()} == set()
