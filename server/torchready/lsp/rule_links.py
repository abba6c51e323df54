"""The link from a diagnostic to its rule's page. There is no web site, so it leads to a file that is installed."""

from functools import cache
from pathlib import Path

from lsprotocol import types

_PACKAGE = Path(__file__).resolve().parents[1]


@cache
def rule_link(rule: str) -> types.CodeDescription | None:
    # The page is in the package once that is built, and in the repository's docs before.
    for page in (_PACKAGE / "rules.md", _PACKAGE.parents[1] / "docs" / "rules.md"):
        if page.is_file():
            return types.CodeDescription(f"{page.as_uri()}#{rule}")
    return None
