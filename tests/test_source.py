"""Checks of the source and the docs that no linter covers."""

import re
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).parent.parent
MARKDOWN_PAGES = sorted([*PROJECT_ROOT.glob("*.md"), *PROJECT_ROOT.glob("docs/*.md")])


def read_without_code_blocks(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def get_heading_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", read_without_code_blocks(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", MARKDOWN_PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    text = re.sub(r"`[^`\n]*`", "", read_without_code_blocks(page))
    broken_links = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in get_heading_anchors(target)):
            broken_links.append(f"{path}#{anchor}")
    assert broken_links == []
