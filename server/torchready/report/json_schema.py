"""The published JSON Schema, joined from the files in `schema/`: one for each kind of document, and common.json."""

import json
import re
from importlib.resources import files

from torchready.model.errors import UserError
from torchready.report.results import JsonObject

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_SHARED = "common"


def published_schema(kind: str | None = None) -> JsonObject:
    """Return a schema that refers to no other file: of one kind of document, or of any."""
    parts = _read_parts()
    definitions = {name: value for part in parts.values() for name, value in part.pop("$defs", {}).items()}
    del parts[_SHARED]
    if kind is None:
        any_kind = {
            "title": "torchready",
            "description": "What a command prints with --format json. A later release may add keys.",
            "oneOf": [{"$ref": f"#/$defs/{name}"} for name in parts],
        }
        return {"$schema": _DIALECT, **any_kind, "$defs": parts | definitions}
    if kind not in parts:
        raise UserError(f"there is no kind of document {kind!r}; the kinds are {', '.join(parts)}")
    used = _used_by(parts[kind], definitions)
    return {"$schema": _DIALECT, **parts[kind], "$defs": {name: definitions[name] for name in sorted(used)}}


def _read_parts() -> dict[str, JsonObject]:
    parts = {}
    for file in sorted((files("torchready") / "schema").iterdir(), key=lambda file: file.name):
        if file.name.endswith(".json"):
            # "common.json#/$defs/finding" becomes "#/$defs/finding".
            part = json.loads(re.sub(r'(?<=")[\w-]+\.json(?=#/)', "", file.read_text("utf-8")))
            part.pop("$schema", None)
            parts[file.name.removesuffix(".json")] = part
    return parts


def _used_by(schema: JsonObject, definitions: JsonObject) -> set[str]:
    used, waiting = set[str](), [schema]
    while waiting:
        new = set(re.findall(r'"#/\$defs/([\w-]+)', json.dumps(waiting.pop()))) - used
        used |= new
        waiting += [definitions[name] for name in new]
    return used
