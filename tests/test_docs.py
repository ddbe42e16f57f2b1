"""The manual's links lead somewhere, and so do the code's mentions of its pages."""

import re

import pytest

from tests.helpers import REPOSITORY

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """The ids that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_names_a_file_and_a_heading_that_exist(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = (REPOSITORY / "README.md").read_text()
    pages = (f"docs/{page.name}" for page in REPOSITORY.glob("docs/*.md"))
    assert [page for page in pages if f"({page})" not in readme] == []


def test_the_code_mentions_only_pages_that_exist():
    patterns = ("src/**/*.py", "src/**/*.html", "config/**/*.yaml", "workflow/**/*.*", "envs/*")
    files = (path for pattern in patterns for path in REPOSITORY.glob(pattern))
    named = {name for path in files for name in re.findall(r"docs/[\w-]+\.md", path.read_text())}
    assert len(named) > 5
    assert [name for name in named if not (REPOSITORY / name).exists()] == []
