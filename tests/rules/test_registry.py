"""A rule is its module and one row, and a finding says in data what its message says in words."""

import os
import subprocess
import sys
from types import ModuleType

import pytest

from tests.support.sandbox import LINUX, WINDOWS, write_machine
from torchready.cli.arguments import parse_arguments
from torchready.cli.opening import open_session
from torchready.matrix.known_issues import KnownIssue
from torchready.model.commands import EDITOR_VARIABLE, commands_in, for_editor
from torchready.report import readiness
from torchready.report.headline import headline
from torchready.rules import known_issue
from torchready.rules.registry import RULES, Category, Rule, Stage, rules_in


def session_of(sandbox):
    arguments = ["check", sandbox.folder, "--machine", write_machine(sandbox.root / "machine.toml", sandbox.machine)]
    if sandbox.environment:
        arguments += ["--env", sandbox.environment]
    return open_session(parse_arguments(list(map(str, arguments))))


@pytest.fixture
def add_rule(monkeypatch):
    """Return a function that adds a rule which always warns."""

    def add(stage, category):
        module = ModuleType("torchready.rules.trial_fault", "A fault on trial.\n\nIt is always there.")
        module.check = lambda context: [context.finding("trial-fault", "warning", "It is on trial.", "Wait.")]
        monkeypatch.setitem(sys.modules, module.__name__, module)
        monkeypatch.setitem(RULES, "trial-fault", Rule("trial-fault", stage, category))
        rules_in.cache_clear()

    yield add
    rules_in.cache_clear()


@pytest.mark.parametrize(
    ("stage", "category"),
    [
        (Stage.LINES, Category.LINE),
        (Stage.DRIVER, Category.MACHINE),
        (Stage.TORCH, Category.BUILD),
        (Stage.COMPANIONS, Category.BUILD),
        (Stage.DEPENDENCIES, Category.PACKAGE),
        (Stage.NOTICES, Category.NOTHING),
    ],
    ids=lambda value: value.name.lower(),
)
def test_a_new_rule_needs_only_its_module_and_a_row(sandbox, add_rule, stage, category):
    add_rule(stage, category)
    sandbox.given("torch==2.9.1\n", on=LINUX)
    assert sandbox.finding("trial-fault")["message"] == "It is on trial. Wait."
    assert headline(session_of(sandbox)) == "Trial fault"
    assert sandbox.run("doctor").out.endswith("Next: Wait.\n")
    assert "It is always there." in sandbox.bare("explain", "trial-fault").out


def test_a_new_rule_on_the_build_silences_the_notices(sandbox, add_rule):
    sandbox.given("torch==99.0\n", on=LINUX)
    assert "unknown-build" in sandbox.findings()
    add_rule(Stage.TORCH, Category.BUILD)
    assert "unknown-build" not in sandbox.findings()


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_a_row_and_its_module_agree(rule):
    assert rule.name == rule.module.NAME
    assert rule.summary.endswith(".")
    assert callable(rule.module.check)


@pytest.mark.parametrize(
    ("text", "on", "installed", "rule", "remedy"),
    [
        ("torch==2.5.1", WINDOWS, None, "cpu-only-build", None),
        ("", WINDOWS, {"torch": "2.5.1+cpu"}, "cpu-only-build", "install"),
        ("torch==2.5.1", WINDOWS, {"torch": "2.5.1+cpu"}, "cpu-only-build", "install"),
        ("torch==2.6.0", LINUX, {"torch": "2.5.1+cu124"}, "installed-mismatch", "install"),
        ("", LINUX, {"torch": "2.5.1+cu124", "torchvision": "0.19.0+cu124"}, "companion-mismatch", "install"),
        ("", LINUX, {"torch": "2.2.2+cu121", "numpy": "2.1.0"}, "numpy-abi", "install"),
    ],
    ids=["files", "environment", "both", "pins", "companion", "numpy"],
)
def test_the_remedy_is_the_command_that_the_advice_names(sandbox, text, on, installed, rule, remedy):
    findings = session_of(sandbox.given(text, on=on, installed=installed)).report.findings
    [finding] = [finding for finding in findings if finding.rule == rule]
    assert finding.remedy == remedy
    assert ("install" in commands_in(finding.advice)) == (remedy == "install")


def test_a_known_issue_is_found_again_however_its_finding_is_worded(sandbox):
    report = session_of(sandbox.given("torch==2.4.0+cu121\n-f https://download.pytorch.org/whl/cu121/torch/")).report
    [finding] = [finding for finding in report.findings if finding.rule == known_issue.NAME]
    issue = known_issue.issue_of(finding._replace(fact="Other words."), report.own_routes[0].install)
    assert isinstance(issue, KnownIssue)
    assert issue.name == "fbgemm-needs-libomp"


def test_the_readiness_report_checks_the_environment_once(sandbox, monkeypatch):
    files = {f"service{number}/requirements.txt": "torch==2.6.0\n" for number in range(20)}
    session = session_of(sandbox.given(files, installed={"torch": "2.5.1+cpu"}))
    assert len(session.report.findings) >= len(files)
    calls = []
    check = readiness.check_environment
    monkeypatch.setattr(readiness, "check_environment", lambda *arguments: calls.append(1) or check(*arguments))
    assert {row.label for row in readiness.rows(session) if row.verdict == "problem"} >= {"torch", "Files"}
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("message", "in_editor"),
    [
        ("Run `torchready install`.", 'Run "Fix Torch Install".'),
        ("See `torchready doctor --build`, or `torchready doctor`.", 'See "Show Build Steps", or "Show Report".'),
        ("2.5.1; passed `verify`", '2.5.1; passed "Verify GPU"'),
        ("`torchready fix` could do that.", "A quick-fix could do that."),
        ("Run `torchready install web/api2`.", 'Run "Fix Torch Install" with a file of web/api2 open.'),
        ("Run `torchready doctor --build 'a b'`.", "Run \"Show Build Steps\" with a file of 'a b' open."),
        ("Run `torchready verify --env ml`.", 'Run "Verify GPU" for ml.'),
        ("Write `numpy<2`, then `install` it with torchready install.", None),
    ],
)
def test_an_editor_renames_only_marked_commands(message, in_editor):
    assert for_editor(message) == (in_editor or message)


def test_a_command_that_an_editor_runs_names_the_editors_commands(sandbox):
    sandbox.given("torch==2.9.1\n", on=LINUX)
    machine = write_machine(sandbox.root / "machine.toml", LINUX)
    command = [sys.executable, "-m", "torchready", "doctor", "--machine", machine]
    environ = {**os.environ, EDITOR_VARIABLE: "1"}
    output = subprocess.run(command, cwd=sandbox.folder, env=environ, capture_output=True, text=True).stdout
    assert output.endswith('Next: Run "Fix Torch Install".\n')
