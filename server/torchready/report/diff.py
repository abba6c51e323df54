"""Edits as a unified diff."""

import codecs
import re
from difflib import SequenceMatcher, unified_diff
from typing import NamedTuple

from torchready.model.text import Document
from torchready.model.urls import redacted
from torchready.report.places import Locations
from torchready.report.terminal import Terminal, harmless, without_controls
from torchready.session.fixing import Fixed

_STYLES = {"+": "good", "-": "error", "@": "info"}
_BYTE_ORDER_MARK = "\ufeff"
_NO_LINE_END = "\n\\ No newline at end of file\n"
_ABOUT_SECRETS = (
    "*** hides a secret that the same file holds already. The file gets it as it is, so do not apply this as a patch."
)


class LineEdit(NamedTuple):
    """Lines that take the place of others. None of them has its line end."""

    line: int
    """Where it starts in the file as it was, counted from 1."""
    removed: list[str]
    added: list[str]


def changed_lines(before: Document, after: Document) -> list[LineEdit]:
    old, new = ([line.rstrip("\r\n") for line in _lines(document._replace(bom=b""))] for document in (before, after))
    return [
        LineEdit(old_start + 1, old[old_start:old_end], new[new_start:new_end])
        for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes()
        if tag != "equal"
    ]


def edited_file(fixed: Fixed, path: str, shown_path: str) -> dict[str, object]:
    """Return one file's edits for a JSON document."""
    edits = changed_lines(fixed.before[path], fixed.after[path])
    hides_secrets = any(_hides_secrets([*edit.removed, *edit.added]) for edit in edits)
    return {"path": shown_path, "edits": edits, "hides_secrets": hides_secrets}


def render_diff(fixed: Fixed, locations: Locations, terminal: Terminal) -> str:
    """Render the edits for a person to read."""
    lines = [
        line.rstrip("\r\n").replace(_BYTE_ORDER_MARK, "")
        for path in fixed.after
        for line in _diff_of_file(fixed, path, locations)
    ]
    shown = [_painted(harmless(line), terminal) for line in lines]
    if _hides_secrets(lines):
        shown += ["", _ABOUT_SECRETS]
    return "\n".join(shown)


def render_changed_lines(fixed: Fixed, locations: Locations, terminal: Terminal) -> str:
    """Render the edits in few lines, to stand above a question: no headers, and one unchanged line on each side."""
    lines = []
    for path in fixed.after:
        if len(fixed.after) > 1:
            lines.append(f"{locations.shown(path)}:")
        # The first three lines name the file and the first hunk.
        diff = list(unified_diff(_lines(fixed.before[path]), _lines(fixed.after[path]), n=1))[3:]
        lines += ["  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in diff]
    shown = [_painted(harmless(line.rstrip("\r\n").replace(_BYTE_ORDER_MARK, "")), terminal) for line in lines]
    if _hides_secrets(lines):
        shown.append(_ABOUT_SECRETS)
    return "\n".join(f"  {line}" for line in shown)


def render_patch(fixed: Fixed, locations: Locations) -> bytes:
    """Render the edits for `patch` and `git apply`, in the files' own encodings and line ends."""
    patch = []
    hides_secrets = False
    for path, document in fixed.after.items():
        lines = _diff_of_file(fixed, path, locations)
        if _hides_secrets(lines):
            hides_secrets = True
        # Neither tool takes UTF-16.
        encoding = "utf-8" if document.bom else document.encoding
        file_names, hunks = lines[:2], lines[2:]
        patch += [_patch_line(line, "utf-8") for line in file_names]
        patch += [_patch_line(line, encoding) for line in hunks]
    if hides_secrets:
        patch.append(f"\n{_ABOUT_SECRETS}\n".encode())
    return b"".join(patch)


def _painted(line: str, terminal: Terminal) -> str:
    style = _STYLES.get(line[0])
    return terminal.paint(line, style) if style else line


def _patch_line(line: str, encoding: str) -> bytes:
    text = line.rstrip("\r\n")
    line_end = line[len(text) :] or _NO_LINE_END
    return (without_controls(redacted(text)) + line_end).encode(encoding, "surrogateescape")


def _diff_of_file(fixed: Fixed, path: str, locations: Locations) -> list[str]:
    name = locations.shown(path)
    return list(unified_diff(_lines(fixed.before[path]), _lines(fixed.after[path]), f"a/{name}", f"b/{name}"))


def _lines(document: Document) -> list[str]:
    """Split a document into lines with their ends. `splitlines` would also end a line at a form feed."""
    text = document.text
    if document.bom == codecs.BOM_UTF8:
        text = _BYTE_ORDER_MARK + text
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)


def _hides_secrets(lines: list[str]) -> bool:
    return any(redacted(line) != line for line in lines)
