"""scripts.json fits its schema, and each rule's page shows an example that the rule reports."""

import json
import re

import jsonschema
import pytest

from tests.scripts.support import DATA, LINUX, ROOT, WINDOWS, failing, varied
from torchready.rules.registry import Stage, rules_in
from torchready.scripts.prefilter import may_have_findings


def test_the_data_fits_its_schema_and_names_its_sources() -> None:
    jsonschema.validate(DATA, json.loads((ROOT / "shared-matrix/schema/scripts.schema.json").read_text("utf-8")))
    tables = [table if isinstance(table, list) else [table] for name, table in DATA.items() if name != "sources"]
    assert {row["source"] for table in tables for row in table} == set(DATA["sources"])


@pytest.mark.parametrize("rule", rules_in(Stage.SCRIPT), ids=lambda rule: rule.name)
def test_the_example_is_reported_by_its_rule_alone(rule) -> None:
    [example] = re.findall(r"```python\n(.*?)```", rule.documentation, re.DOTALL)
    targets = (WINDOWS, varied(WINDOWS, torch=(2, 5, 1)), LINUX)
    assert [rule.name] in [failing(example, target) for target in targets]
    assert may_have_findings(example.encode())
