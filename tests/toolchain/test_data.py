import json
import re

import jsonschema
import pytest
from packaging.specifiers import SpecifierSet

from tests.toolchain.support import ROOT
from torchready.model.numbers import numbers
from torchready.rules.registry import RULES
from torchready.system.matrix_files import bundled_matrix

MATRIX = bundled_matrix()
ISSUES = [*MATRIX.data("known-issues")["issues"], *MATRIX.data("known-issues")["in_code"]]
PLACEHOLDERS = {"python", "gpus", "toolkit", "vc_runtime", "name"}


@pytest.mark.parametrize("name", ["toolchain", "known-issues"])
def test_it_fits_its_schema_and_every_source_is_described_and_used(name):
    data = MATRIX.data(name)
    jsonschema.validate(data, json.loads((ROOT / f"shared-matrix/schema/{name}.schema.json").read_bytes()))
    used = {key for keys in re.findall(r'"source": "([^"]*)"', json.dumps(data)) for key in keys.split()}
    assert used == set(data["sources"])


@pytest.mark.parametrize("row", ISSUES, ids=lambda row: row["name"])
def test_an_issue_names_only_what_it_knows_and_its_fix_leaves_its_conditions(row):
    packages = row["when"]["packages"]
    assert set(re.findall(r"\{([\w-]+)\}", row["fact"])) <= {*packages, *PLACEHOLDERS}
    assert not re.search(row["error"], "ValueError: shapes do not match")
    for name, wanted in list(row.get("fix", {}).items())[:1]:
        if wanted.startswith("=="):
            assert wanted[2:] not in SpecifierSet(packages[name])


def test_errors_name_only_rules_that_exist():
    assert {rule for row in MATRIX.data("errors")["errors"] for rule in row.get("rules", ())} <= set(RULES)


def test_names_are_unique_and_recipes_in_order():
    names = [row["name"] for row in ISSUES]
    starts = [numbers(row["torch_from"]) for row in MATRIX.data("toolchain")["recipes"]]
    assert len(set(names)) == len(names)
    assert starts == sorted(starts)
