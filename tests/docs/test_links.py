"""Links between the pages lead somewhere, and the README leads to every page."""

import re
from itertools import pairwise
from urllib.parse import urlsplit

import pytest

from docs import pages


def links(page):
    """The file and the anchor of each link and picture that stays in the project."""
    for token in pages.tokens(page):
        for part in token.children or ():
            if target := part.attrGet("href") or part.attrGet("src"):
                url = urlsplit(target)
                if not url.scheme:
                    yield (page.parent / url.path if url.path else page).resolve(), url.fragment


def anchors(page):
    """The headings, as GitHub turns them into anchors."""
    return {
        re.sub(r"[^\w -]", "", text.content.lower()).replace(" ", "-")
        for opening, text in pairwise(pages.tokens(page))
        if opening.type == "heading_open"
    }


@pytest.mark.parametrize("page", pages.ALL, ids=pages.name)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    linked = {file for file, _ in links(pages.ROOT / "README.md")}
    assert {page.resolve() for page in pages.ROOT.glob("docs/**/*.md")} - linked == set()


def test_pages_that_the_code_names_are_there():
    patterns = "gcnsynth/**/*.py", "benchmarks/*.py", "presets/*.toml"
    files = [file for pattern in patterns for file in pages.ROOT.glob(pattern)]
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    named = set(re.findall(r"docs/[\w/-]+\.md", text))
    assert named and {name for name in named if not (pages.ROOT / name).exists()} == set()
