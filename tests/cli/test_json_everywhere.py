"""Every command has `--format json`, on projects of every sort. The sandbox holds each document to the schema."""

import json
import re

import pytest

from tests.support.cases import CASES, set_up_case
from torchready.cli.arguments import parse_arguments

pytestmark = pytest.mark.usefixtures("warm_matrix")

KINDS = {
    "": "doctor",
    "check": "check",
    "doctor": "doctor",
    "doctor --build": "doctor-build",
    "explain": "explain-list",
    "fix --diff --change-versions": "fix",
    "install --dry-run": "install",
    "machine": "machine",
    "matrix show": "matrix-show",
    "suggest torch torchvision": "suggest",
}
TESTED_ELSEWHERE = {"verify", "matrix update"}
"""They need a torch that runs, and an index."""
EXEMPT = {"schema", "server"}
"""They print nothing but JSON."""


def listed_by_help(capsys, *arguments):
    with pytest.raises(SystemExit):
        parse_arguments([*arguments, "--help"])
    return re.findall(r"(?m)^    (\w+)", capsys.readouterr().out)


def test_no_command_is_forgotten(capsys):
    commands = {*listed_by_help(capsys), *(f"matrix {action}" for action in listed_by_help(capsys, "matrix"))}
    tested = {command for command in commands if any(line.startswith(command) for line in KINDS)}
    assert commands - tested == TESTED_ELSEWHERE | EXEMPT


@pytest.mark.slow
@pytest.mark.parametrize("name", list(CASES)[::40])
def test_each_command_prints_its_document_and_exits_as_with_text(sandbox, name):
    set_up_case(sandbox, name)
    for command, kind in KINDS.items():
        outcome = sandbox.run(*command.split(), "--format", "json")
        assert outcome.code == sandbox.run(*command.split()).code, command
        assert json.loads(outcome.out)["kind"] == ("error" if outcome.code == 2 else kind)
