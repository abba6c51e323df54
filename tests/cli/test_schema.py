"""The published schema itself."""

import json
from collections import Counter
from pathlib import Path
from typing import get_args

import pytest
from jsonschema import Draft202012Validator, ValidationError

import torchready
from tests.support.schema import validated
from torchready.checker.status import Status
from torchready.checker.unjudged import Reason
from torchready.report.json_schema import published_schema

FILES = {path.stem: json.loads(path.read_bytes()) for path in Path(torchready.__file__).parent.glob("schema/*.json")}
KINDS = sorted(FILES.keys() - {"common"})


def objects_in(schema):
    if isinstance(schema, dict):
        if "properties" in schema:
            yield schema
        schema = list(schema.values())
    if isinstance(schema, list):
        for item in schema:
            yield from objects_in(item)


def test_the_whole_schema_is_valid_and_has_every_kind(sandbox):
    schema = json.loads(sandbox.bare("schema").out)
    Draft202012Validator.check_schema(schema)
    assert sorted(one["$ref"].removeprefix("#/$defs/") for one in schema["oneOf"]) == KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_stands_alone_and_names_itself(sandbox, kind):
    schema = json.loads(sandbox.bare("schema", kind).out)
    assert schema["properties"]["kind"]["const"] == kind
    assert {"schema", "kind"} <= set(schema["required"])
    assert ".json#" not in json.dumps(schema)


def test_no_two_files_define_one_name():
    names = Counter([*KINDS, *(name for schema in FILES.values() for name in schema.get("$defs", ()))])
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("name", sorted(FILES))
def test_every_key_is_described_and_more_may_come(name):
    for schema in objects_in(FILES[name]):
        assert "object" in schema["type"]
        assert schema.get("additionalProperties") is not False
        assert set(schema.get("required", ())) <= schema["properties"].keys()
        assert [key for key, one in schema["properties"].items() if not {"description", "$ref"} & one.keys()] == []


def test_the_words_of_the_code_are_those_of_the_schema():
    shared = FILES["common"]["$defs"]
    assert set(shared["status"]["enum"]) == set(get_args(Status))
    assert set(shared["unjudged"]["properties"]["reason"]["enum"]) == set(get_args(Reason))


def test_a_new_key_passes_a_consumer_and_fails_our_tests(sandbox):
    report = sandbox.given("torch==2.5.1\n").check()
    report["findings"][0]["colour"] = "red"
    consumer = Draft202012Validator(published_schema())
    consumer.validate(report)
    with pytest.raises(ValidationError, match="colour"):
        validated(report)
    del report["findings"][0]["rule"]
    assert not consumer.is_valid(report)


def test_an_unknown_kind_is_answered_with_the_known_ones(sandbox):
    outcome = sandbox.bare("schema", "explain")
    assert (outcome.code, "explain-error" in outcome.err) == (2, True)
