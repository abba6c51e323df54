"""Project settings, from `torchready.toml` or the `[tool.torchready]` table, and ignore comments."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from torchready.formats.toml import parse_toml
from torchready.model.errors import UserError
from torchready.model.paths import name_of, parent
from torchready.model.text import Document

SETTINGS_FILES = ("torchready.toml", "pyproject.toml")

_KEYS = ("ignore", "exclude", "machines")
_IGNORE = r"torchready:\s*ignore(?:\[([^\]]*)\]|(?![\w\[-]))"


class Settings(NamedTuple):
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    """Patterns in .gitignore's syntax, relative to `folder`."""
    machines: tuple[str, ...] = ()
    """Machine files to check for as well, relative to `folder`."""
    folder: str = ""


def parse_settings(document: Document, rules: Collection[str]) -> Settings | None:
    """None for a pyproject.toml with no table of ours."""
    name = name_of(document.path)
    if name == "pyproject.toml" and not re.search(r"""tool["']?\s*\.\s*["']?torchready""", document.text):
        return None
    table: Any = parse_toml(document.text, name)
    if name == "pyproject.toml":
        tools = table.get("tool")
        table = tools.get("torchready") if isinstance(tools, dict) else None
        if table is None:
            return None
    if not isinstance(table, dict):
        raise UserError(f"{name}: tool.torchready must be a table")
    for key, value in table.items():
        if key not in _KEYS:
            raise UserError(f"{name}: there is no setting {key!r}; the settings are exclude, ignore and machines")
        if not isinstance(value, list) or not all(isinstance(entry, str) for entry in value):
            raise UserError(f"{name}: {key!r} must be a list of strings")
    if unknown := [rule for rule in table.get("ignore", ()) if rule not in rules]:
        raise UserError(f"{name}: 'ignore' names {unknown[0]!r}, which is not a rule; `torchready explain` lists them")
    ignore, exclude, machines = (tuple(table.get(key, ())) for key in _KEYS)
    return Settings(ignore, exclude, machines, parent(document.path))


def is_silenced(rule: str, text: str, offset: int) -> bool:
    """By a comment on the line at `offset` or on one that continues it, or by a comment alone on the line above."""
    if "torchready" not in text:
        return False
    start = text.rfind("\n", 0, offset) + 1
    while start and text[:start].rstrip("\r\n").endswith(("^", "\\")):
        start = text.rfind("\n", 0, start - 1) + 1
    above = text[text.rfind("\n", 0, start - 1) + 1 : start] if start else ""
    comments = (
        re.search(rf"#.*?\b{_IGNORE}", rest_of_line(text, offset)),
        re.match(rf"(?i)[\s@]*(?:#|rem|::|<!--)\s*{_IGNORE}", above),
    )
    return any(found and (found[1] is None or rule in re.split(r"[\s,]+", found[1])) for found in comments)


def rest_of_line(text: str, offset: int) -> str:
    """With the lines that continue it."""
    found = re.compile(r"(?:(?:\\| `)\r?\n|[^\r\n])*").match(text, offset)
    return found.group() if found else ""
