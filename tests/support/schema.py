"""Holds JSON output to the published schema."""

import json
from functools import cache

from jsonschema import Draft202012Validator

from torchready.report.json_schema import published_schema


def validated(output: str | bytes | dict) -> dict:
    """Return the one document that a command printed. Unlike a consumer, refuse a key that the schema lacks."""
    document = output if isinstance(output, dict) else json.loads(output)
    _validator(document["kind"]).validate(document)
    return document


@cache
def _validator(kind: str) -> Draft202012Validator:
    return Draft202012Validator(_closed(published_schema(kind)))


def _closed(schema):
    if isinstance(schema, list):
        return [_closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {key: _closed(value) for key, value in schema.items()}
    if "properties" in schema and "type" in schema:
        closed.setdefault("additionalProperties", False)
    return closed
