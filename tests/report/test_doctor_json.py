"""`doctor --format json`. The sandbox holds each output to the schema."""

import json

import pytest

from tests.support.cases import CASES, set_up_case
from tests.support.environments import write
from tests.support.sandbox import BLACKWELL, LINUX, machine
from torchready.model.commands import EDITOR_VARIABLE

pytestmark = pytest.mark.usefixtures("warm_matrix")


def report(sandbox, *flags):
    return json.loads(sandbox.run("doctor", *flags, "--format", "json").out)


def test_it_has_the_chain_the_findings_and_the_builds(sandbox):
    found = report(sandbox.given("tqdm\ntorch==2.5.1\n", BLACKWELL))
    verdicts = {row["label"]: row["verdict"] for row in found["chain"] if row["verdict"] != "-"}
    assert list(verdicts.items()) == [("GPU", "ok"), ("Driver", "ok"), ("Python", "ok"), ("Files", "problem")]
    finding = found["findings"][0]
    assert (finding["rule"], finding["path"], finding["line"]) == ("gpu-unsupported", "requirements.txt", 2)
    assert finding["fixes"][0]["changes_version"]
    assert (found["status"], found["next_action"]) == ("problem", "install")
    oldest = found["builds"]["releases"][-1]
    assert (oldest["version"], oldest["companions"]["torchvision"]) == ("2.7.0", "0.22.0")
    assert [build["variant"] for build in oldest["builds"]] == ["cu128"]


def test_what_was_not_judged_is_there_as_data_and_in_words(sandbox):
    found = report(sandbox.given("torch\n-r gone.txt\n", LINUX))
    assert "include" in [entry["reason"] for entry in found["not_judged"]]
    assert any("requirements.txt" in phrase for phrase in found["not_judged_phrases"])


def test_where_nothing_fits_a_note_says_why(sandbox):
    builds = report(sandbox.given("torch\n", machine("linux", driver="390.157")))["builds"]
    assert (builds["releases"], "driver" in builds["notes"][0]) == ([], True)


def test_an_editor_gets_its_own_names_for_the_commands(sandbox, monkeypatch):
    monkeypatch.setenv(EDITOR_VARIABLE, "1")
    found = report(sandbox.given("torch==2.5.1\n", BLACKWELL))
    assert ('"Fix Torch Install"' in found["next_step"], found["next_action"]) == (True, "install")


def test_the_build_steps_are_those_of_the_text(sandbox):
    text = sandbox.given("torch\n", LINUX).run("doctor", "--build").out
    commands = [command for step in report(sandbox, "--build")["steps"] for command in step["commands"]]
    assert commands and all(command in text for command in commands)


@pytest.mark.parametrize("name", CASES[::5])
def test_it_agrees_with_check(sandbox, name):
    set_up_case(sandbox, name)
    found, checked = report(sandbox), json.loads(sandbox.run("check", "--format", "json").out)
    assert sorted(found["findings"], key=str) == sorted(checked["findings"], key=str)
    assert (found["status"], found["not_judged"]) == (checked["status"], checked["not_judged"])


def test_an_explanation_quotes_the_end_of_the_error_without_passwords(sandbox):
    pasted = write(sandbox.root / "error.txt", "line\n" * 99 + "No index at https://me:hunter2@example.org/simple\n")
    out = sandbox.given("torch\n").run("explain", "--error", pasted, "--format", "json").out
    ending = json.loads(out)["ending"]
    assert (len(ending), "example.org" in ending[-1], "hunter2" in out) == (12, True, False)
