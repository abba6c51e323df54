"""The JSON document that a command prints. `schema/` has a file for each kind."""

import json
from collections.abc import Mapping
from typing import Any

from torchready.model.encoding import legible
from torchready.model.urls import redacted
from torchready.report.results import SCHEMA, JsonObject, as_object

_PATH_KEYS = ("path", "paths", "folder", "environment", "interpreter")
"""A program opens these, and the home folder /home/me@example.org/ only looks like credentials."""


def document(kind: str, fields: Mapping[str, object]) -> JsonObject:
    """Return a document of plain JSON values, with secrets hidden. `fields` may hold named tuples."""
    return {"schema": SCHEMA, "kind": kind, **_plain(fields)}


def render_document(kind: str, fields: Mapping[str, object], indent: int | None = 1) -> str:
    """Return a document in ASCII, so that it is UTF-8 whichever code page the stream has."""
    return json.dumps(document(kind, fields), indent=indent)


def _plain(value: Any, key: str = "") -> Any:
    if isinstance(value, str):
        return legible(value if key in _PATH_KEYS else redacted(value))
    if hasattr(value, "_fields"):
        return _plain(as_object(value))
    if isinstance(value, Mapping):
        return {name: _plain(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, key) for item in value]
    return value
