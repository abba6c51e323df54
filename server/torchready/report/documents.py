"""The JSON document that a command prints. `schema/` has a file for each kind."""

import json
import os
from collections.abc import Mapping
from typing import Any

from torchready.model.commands import EDITOR_VARIABLE, for_editor
from torchready.model.encoding import legible
from torchready.model.urls import redacted
from torchready.report.results import SCHEMA, JsonObject, as_object

_PATH_KEYS = ("path", "paths", "folder", "environment", "interpreter", "uri")
"""A program opens these, and the home folder /home/me@example.org/ only looks like credentials."""


def document(kind: str, fields: Mapping[str, object], *, in_editor: bool = False) -> JsonObject:
    """Return a document of plain JSON values, with secrets hidden. `fields` may hold named tuples.

    `in_editor` names our commands by their titles in the editor.
    """
    return {"schema": SCHEMA, "kind": kind, **_plain(fields, "", in_editor)}


def render_document(kind: str, fields: Mapping[str, object], indent: int | None = 1) -> str:
    """Return a document in ASCII, so that it is UTF-8 whichever code page the stream has."""
    return json.dumps(document(kind, fields, in_editor=bool(os.environ.get(EDITOR_VARIABLE))), indent=indent)


def _plain(value: Any, key: str, in_editor: bool) -> Any:
    if isinstance(value, str) and key in _PATH_KEYS:
        return legible(value)
    if isinstance(value, str):
        return legible(redacted(for_editor(value) if in_editor else value))
    if hasattr(value, "_fields"):
        return _plain(as_object(value), key, in_editor)
    if isinstance(value, Mapping):
        return {name: _plain(item, name, in_editor) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, key, in_editor) for item in value]
    return value
