"""Each case in tests/cases gets the findings that it expects, and is healthy after its fix."""

import re

import pytest

from tests.support.cases import CASES, set_up_case

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("warm_matrix")]


@pytest.mark.parametrize("name", CASES)
def test_case(name, sandbox):
    case = set_up_case(sandbox, name)
    expect, files, encoding = case["expect"], case.get("files", {}), case.get("encoding", "utf-8")

    faults, any_of = sandbox.faults(), set(expect.get("any_of", ()))
    assert faults - any_of - set(expect.get("also", ())) == set(expect.get("rules", ()))
    assert faults & any_of or not any_of
    assert "status" not in expect or sandbox.check()["status"] == expect["status"]
    if "fix" not in expect:
        return

    sandbox.fix()
    if expect["fix"] == "move":
        assert sandbox.faults(fresh=True), "a version was moved without --change-versions"
    if expect["fix"] != "keep":
        sandbox.fix("--change-versions")
    assert sandbox.faults(fresh=True) == set()

    if not all(file.endswith(".py") for file in files):
        predictions = sandbox.check(fresh=True)["predictions"]
        versions = {one["version"] for one in predictions if one["package"] == "torch"} - {None}
        pinned = set(re.findall(r"\btorch===?([\d.]+)", "".join(files.values())))
        assert versions
        assert expect["fix"] != "keep" or pinned <= versions
    for file, pieces in expect.get("keeps", {}).items():
        text = (sandbox.folder / file).read_bytes().decode(encoding)
        assert [piece for piece in pieces if piece not in text] == []
    if "then_installs_on" in expect:
        assert "error" not in sandbox.findings(on=expect["then_installs_on"]).values()
