import re

from tests.support.cli import ROOT
from tools.generate_docs import flags_page, rules_page

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_rule_pages_are_current():
    assert (ROOT / "docs/rules.md").read_text(encoding="utf-8") == rules_page()


def test_the_list_of_flags_is_current():
    assert (ROOT / "docs/flags.md").read_text(encoding="utf-8") == flags_page()


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8")):
            file, _, anchor = link.partition("#")
            linked = page.parent / file if file else page
            assert linked.exists(), f"{page.name} links to {link}"
            assert not anchor or anchor in anchors(linked), f"{page.name} links to {link}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
