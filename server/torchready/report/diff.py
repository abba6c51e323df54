"""Edits as a unified diff."""

import codecs
import re
from difflib import unified_diff

from torchready.model.text import Document
from torchready.model.urls import redacted
from torchready.report.places import Locations
from torchready.report.terminal import Terminal, harmless, without_controls
from torchready.session.fixing import Fixed

_STYLES = {"+": "good", "-": "error", "@": "info"}
_MARK = "\ufeff"
_ABOUT_SECRETS = (
    "*** hides a secret that the same file holds already. The file gets it as it is, so do not apply this as a patch."
)


def render_diff(fixed: Fixed, places: Locations, terminal: Terminal) -> str:
    """For a person to read."""
    lines = [line.rstrip("\r\n").replace(_MARK, "") for path in fixed.after for line in _diff(fixed, path, places)]
    shown = [terminal.paint(line, _STYLES[line[0]]) if line[0] in _STYLES else line for line in map(harmless, lines)]
    return "\n".join([*shown, "", _ABOUT_SECRETS] if _hides_secrets(lines) else shown)


def render_patch(fixed: Fixed, places: Locations) -> bytes:
    """For `patch` and `git apply`, with the files' own bytes and line ends. Neither takes UTF-16, so that is UTF-8."""
    patch, has_secrets = [], False
    for path, document in fixed.after.items():
        lines = _diff(fixed, path, places)
        has_secrets = has_secrets or _hides_secrets(lines)
        encoding = "utf-8" if document.bom else document.encoding
        for number, line in enumerate(lines):
            text = line.rstrip("\r\n")
            end = line[len(text) :] or "\n\\ No newline at end of file\n"
            shown = without_controls(redacted(text)) + end
            # The first two lines name the file.
            patch.append(shown.encode(encoding if number > 1 else "utf-8", "surrogateescape"))
    return b"".join(patch) + (f"\n{_ABOUT_SECRETS}\n".encode() if has_secrets else b"")


def _diff(fixed: Fixed, path: str, places: Locations) -> list[str]:
    name = places.shown(path)
    return list(unified_diff(_lines(fixed.before[path]), _lines(fixed.after[path]), f"a/{name}", f"b/{name}"))


def _lines(document: Document) -> list[str]:
    """Not `splitlines`, which also ends a line at a form feed."""
    text = (_MARK if document.bom == codecs.BOM_UTF8 else "") + document.text
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)


def _hides_secrets(lines: list[str]) -> bool:
    return any(redacted(line) != line for line in lines)
