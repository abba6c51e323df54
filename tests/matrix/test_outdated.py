from datetime import date, timedelta

import pytest

from tests.support.sandbox import LINUX, write_machine
from torchready.cli.arguments import parse_arguments
from torchready.cli.opening import open_session
from torchready.rules import matrix_outdated
from torchready.rules.context import ProjectInstalls


def findings(sandbox, files, age):
    machine = write_machine(sandbox.given(files).root / "machine.toml", LINUX)
    session = open_session(parse_arguments(["check", str(sandbox.folder), "--machine", str(machine)]))
    matrix = session.context.matrix
    today = date.fromisoformat(matrix.date) + timedelta(days=age)
    installs = [route.install for route in session.report.routes]
    return list(matrix_outdated.check(ProjectInstalls(installs, matrix, today.isoformat())))


@pytest.mark.parametrize("age", [-400, 0, 90])
def test_recent_data_is_not_mentioned(sandbox, age):
    assert findings(sandbox, "torch==2.5.1\n", age) == []


@pytest.mark.parametrize("age", [91, 200, 3000])
def test_old_data_is_mentioned_once_on_the_torch_line(sandbox, age):
    [finding] = findings(
        sandbox, {"requirements.txt": "numpy\ntorch\n", "more/requirements.txt": "numpy\ntorch\n"}, age
    )
    assert (finding.rule, finding.severity, finding.span.start) == ("matrix-outdated", "info", len("numpy\n"))
    assert f"is {age} days old" in finding.message and "`torchready matrix update`" in finding.advice


@pytest.mark.parametrize("age", [0, 200])
def test_a_newer_pin_is_named_once(sandbox, age):
    files = {"requirements.txt": "torch==2.5.1\n", "new/requirements.txt": "torch==9.0.0\ntorchvision==9.0.0\n"}
    [finding] = findings(sandbox, files, age)
    assert finding.span.path.endswith("new/requirements.txt") and finding.severity == "info"
    assert "torch==9.0.0" in finding.message and "`torchready matrix update`" in finding.advice


@pytest.mark.parametrize(("text", "age"), [("flask\n", 200), ("-i https://wheels.example/simple\ntorch==2.5.1\n", 0)])
def test_it_is_silent_where_an_update_would_not_help(sandbox, text, age):
    assert findings(sandbox, text, age) == []
