import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from tests.matrix.support import schema_faults, schema_path
from torchready.actions.update.folder import read_folder
from torchready.system.matrix_files import matrix_folder

FILES = read_folder(matrix_folder())
DESCRIBED = ("meta", "sources", "builds", "kernels", "companions", "drivers", "gpus", "indexes", "packages")
DESCRIBED += ("published",)


@pytest.mark.parametrize("name", FILES)
def test_every_file_has_a_schema_and_meets_it(name):
    assert schema_path(name).is_file(), f"{name}.json has no schema"
    Draft202012Validator.check_schema(json.loads(schema_path(name).read_bytes()))
    assert schema_faults(name, FILES[name]) == []


def test_every_schema_has_a_file():
    assert set(Path(matrix_folder(), "schema").iterdir()) <= set(map(schema_path, FILES))


def _fields(schema):
    if isinstance(schema, dict):
        yield from schema.get("properties", {}).items()
        for child in schema.values():
            yield from _fields(child)


@pytest.mark.parametrize("name", DESCRIBED)
def test_every_field_is_described(name):
    schema = json.loads(schema_path(name).read_bytes())
    fields = {
        field: schema["$defs"][own["$ref"].rpartition("/")[2]] if "$ref" in own else own
        for field, own in _fields(schema)
    }
    assert fields
    assert [field for field, own in fields.items() if not own.get("description")] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "table", "change"),
    [
        ("builds/linux-x86_64", "torch", {"version": "2.1.0+cu118"}),
        ("builds/linux-x86_64", "torch", {"variant": "cuda118"}),
        ("builds/linux-x86_64", "torch", {"where": "pypi whl/cpu"}),
        ("builds/linux-x86_64", "torch", {"pythons": "3.12"}),
        ("builds/linux-x86_64", "torch", {"evidence": "certain"}),
        ("builds/linux-x86_64", "torch", {"source": ""}),
        ("builds/linux-x86_64", "torch", {"colour": "red"}),
        ("kernels", "linux-x86_64", {"sass": "sm_86"}),
        ("companions", "torchvision", {"requires": "2.1.0"}),
        ("drivers", "floors", {"linux": 580}),
        ("gpus", "names", {"capability": "89"}),
        ("indexes", "also_on", {"packages": "Flask"}),
        ("packages", "keep_numpy1", {"system": "win32"}),
    ],
)
def test_a_malformed_row_is_refused(name, table, change):
    rows = FILES[name][table]
    assert schema_faults(name, FILES[name] | {table: [rows[0]]}) == []
    assert schema_faults(name, FILES[name] | {table: [rows[0] | change]}) != []
