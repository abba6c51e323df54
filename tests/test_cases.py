"""The acceptance cases in tests/cases: a machine, files, perhaps an environment, and the rules to be reported.

They are model-written and model-labelled, from public bug reports and set-up articles.
"""

import re
from pathlib import Path

import pytest

from tests.support.environments import install, site_packages
from torchready.formats.toml import parse_toml
from torchready.system.matrix_files import bundled_matrix

CASES = sorted((Path(__file__).parent / "cases").glob("*/*.toml"))
MATRIX = bundled_matrix()


def install_as_described(sandbox, case):
    """A version with no label stands for the wheel from PyPI, whose version.py has the label."""
    machine = case["machine"]
    site = site_packages(sandbox.given({}, installed={}).environment)
    for name, version in case["installed"].items():
        builds = MATRIX.builds(name, f"{machine['os']}-{machine['arch']}").of(version) if name in MATRIX.tracked else ()
        variant = next((build.variant for build in builds if "pypi" in build.where), "any")
        runtime = version if variant == "any" or machine["os"] == "macos" else f"{version}+{variant}"
        install(site, name, version, runtime=runtime, cuda=case.get("source_build_cuda"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_case(path, sandbox):
    case = parse_toml(path.read_text(encoding="utf-8"), path.name)
    expect, files, encoding = case["expect"], case.get("files", {}), case.get("encoding", "utf-8")
    sandbox.given({name: text.encode(encoding) for name, text in files.items()}, on=case["machine"])
    if "installed" in case:
        install_as_described(sandbox, case)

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

    if not all(name.endswith(".py") for name in files):
        predictions = sandbox.check(fresh=True)["predictions"]
        versions = {one["version"] for one in predictions if one["package"] == "torch"} - {None}
        pinned = set(re.findall(r"\btorch===?([\d.]+)", "".join(files.values())))
        assert versions
        assert expect["fix"] != "keep" or pinned <= versions
    for name, pieces in expect.get("keeps", {}).items():
        text = (sandbox.folder / name).read_bytes().decode(encoding)
        assert [piece for piece in pieces if piece not in text] == []
    if "then_installs_on" in expect:
        assert "error" not in sandbox.findings(on=expect["then_installs_on"]).values()
