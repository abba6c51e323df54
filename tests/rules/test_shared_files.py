"""An add-on that will not load, and has overwritten another package."""

import pytest

from tests.rules import test_contents
from tests.rules.test_contents import lacking_symbol, overwrite
from torchready.actions.install.repairs import joined_repair
from torchready.model.finding import Repair

judge = test_contents.judge


@pytest.mark.parametrize(
    ("on_disk", "expected"),
    [
        ("ops-gpu", Repair(remove=("ops",), replace=("ops-gpu",))),
        ("ops", Repair(remove=("ops",), reinstall=("ops-gpu",))),
    ],
)
def test_exactly_one_of_the_two_stays(judge, on_disk, expected):
    conflicts = (overwrite("ops", "ops-gpu", on_disk),)
    report = judge({"ops": "1.0", "ops-gpu": "1.0"}, add_ons=(lacking_symbol(on_disk),), conflicts=conflicts)
    repairs = [finding.data.repair for finding in report.state.installed if finding.data.repair]
    assert joined_repair(repairs) == expected
