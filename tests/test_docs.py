import re
from pathlib import Path

import pytest

import torchready
from torchready.report.rule_pages import rules_document
from torchready.rules.registry import RULES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_rules_page_is_current():
    assert (ROOT / "docs/rules.md").read_text("utf-8") == rules_document(), "run `python tools/dev.py docs`"


def test_every_rule_is_in_the_registry():
    texts = [path.read_text("utf-8") for path in Path(torchready.__file__).parent.glob("**/rules/*.py")]
    assert sorted(name for text in texts for name in re.findall(r'(?m)^NAME = "(.*)"', text)) == sorted(RULES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
