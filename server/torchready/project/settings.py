"""Project settings, from `torchready.toml` or the `[tool.torchready]` table, and ignore comments."""

import re
from collections.abc import Collection
from typing import NamedTuple

from torchready.formats.toml import parse_toml
from torchready.model.errors import UserError
from torchready.model.paths import name_of, parent
from torchready.model.text import Document

SETTINGS_FILES = ("torchready.toml", "pyproject.toml")

_KEYS = ("ignore", "exclude", "machines")
_IGNORE = r"torchready:\s*ignore(?:\[(?P<rules>[^\]]*)\]|(?![\w\[-]))"


class Settings(NamedTuple):
    """What a project has set for torchready."""

    ignore: tuple[str, ...] = ()
    """The names of the rules that are turned off."""
    exclude: tuple[str, ...] = ()
    """Patterns in .gitignore's syntax, relative to `folder`."""
    machines: tuple[str, ...] = ()
    """Machine files to check for as well, relative to `folder`."""
    folder: str = ""


def parse_settings(document: Document, rules: Collection[str]) -> Settings | None:
    """Read the settings, or raise UserError. Return None for a pyproject.toml with no table of ours."""
    name = name_of(document.path)
    table = _settings_table(document.text, name)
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
    return Settings(
        ignore=tuple(table.get("ignore", ())),
        exclude=tuple(table.get("exclude", ())),
        machines=tuple(table.get("machines", ())),
        folder=parent(document.path),
    )


def _settings_table(text: str, name: str) -> object:
    if name != "pyproject.toml":
        return parse_toml(text, name)
    if not re.search(r"""tool["']?\s*\.\s*["']?torchready""", text):
        return None
    tools = parse_toml(text, name).get("tool")
    return tools.get("torchready") if isinstance(tools, dict) else None


def is_silenced(rule: str, text: str, offset: int) -> bool:
    """Tell whether an ignore comment covers a rule at `offset`.

    The comment stands on that line or on one that continues it, or alone on the line above.
    """
    if "torchready" not in text:
        return False
    beside = re.search(rf"#.*?\b{_IGNORE}", rest_of_line(text, offset))
    above = re.match(rf"(?i)[\s@]*(?:#|rem|::|<!--)\s*{_IGNORE}", _line_above(text, offset))
    return any(_covers(comment, rule) for comment in (beside, above) if comment)


def _covers(comment: re.Match[str], rule: str) -> bool:
    return comment["rules"] is None or rule in re.split(r"[\s,]+", comment["rules"])


def _line_above(text: str, offset: int) -> str:
    """Return the line above the one at `offset`, or above the first of the lines which that one continues."""
    start = text.rfind("\n", 0, offset) + 1
    while start and text[:start].rstrip("\r\n").endswith(("^", "\\")):
        start = text.rfind("\n", 0, start - 1) + 1
    if start == 0:
        return ""
    return text[text.rfind("\n", 0, start - 1) + 1 : start]


def rest_of_line(text: str, offset: int) -> str:
    """Return the text from `offset` to the end of its line, with the lines that continue it."""
    rest = re.compile(r"(?:(?:\\| `)\r?\n|[^\r\n])*").match(text, offset)
    return rest.group() if rest else ""
