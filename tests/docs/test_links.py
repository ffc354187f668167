"""Every link and path in the manual leads somewhere."""

import re

import pytest

from tests.docs import snippets
from tools.dev import shell
from tools.dev.paths import ROOT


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
