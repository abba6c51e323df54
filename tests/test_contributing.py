"""The example of "Add a rule" in docs/development/contributing.md, followed step by step in a copy of the package."""

import json
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import torchready
from tests.support.sandbox import LINUX, write_machine

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/development/contributing.md").read_text("utf-8")


def edit(path, change):
    path.write_text(change(path.read_text("utf-8")), "utf-8")


@pytest.mark.slow
def test_the_example_rule_is_reported_explained_and_fixed(sandbox):
    package = sandbox.root / "server/torchready"
    shutil.copytree(Path(torchready.__file__).parent, package)
    shutil.copytree(ROOT / "shared-matrix", sandbox.root / "shared-matrix")
    rule, fix = map(textwrap.dedent, re.findall(r"(?s)```python\n(.*?) *```", PAGE))
    row = re.search(r"`(Rule\(.*?\))`", PAGE)[1]
    (package / "rules/pre_releases_allowed.py").write_text(rule, "utf-8")
    edit(package / "rules/registry.py", lambda text: text.replace("_TABLE = (", f"_TABLE = ({row},"))
    edit(package / "fixes/lines.py", lambda text: text + fix)
    entry = '"pre-releases-allowed": lines.remove_pre,'
    edit(package / "fixes/propose.py", lambda text: re.sub(r"(?m)^_FIXES_BY_RULE: .* = \{", rf"\g<0>{entry}", text))

    sandbox.given("--pre\ntorch==2.8.0\n")
    machine = ["--machine", write_machine(sandbox.root / "machine.toml", LINUX)]

    def run(*arguments):
        program = f"import sys; sys.path.insert(0, {str(package.parent)!r}); from torchready.cli.main import run; run()"
        command = [sys.executable, "-c", program, *arguments]
        return subprocess.run(command, cwd=sandbox.folder, capture_output=True, text=True).stdout

    [finding] = json.loads(run("check", "--format", "json", *machine))["findings"]
    assert (finding["rule"], finding["severity"]) == ("pre-releases-allowed", "warning")
    assert "a release candidate wins" in run("explain", "pre-releases-allowed")
    report = run("doctor", *machine)
    assert "Remove --pre." in report
    assert "torchready install" not in report
    run("fix", *machine)
    assert sandbox.text().split() == ["torch==2.8.0"]
