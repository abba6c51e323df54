"""`fix --format json`."""

import json

import pytest

from tests.support.sandbox import BLACKWELL, INDEX


def fix(sandbox, *flags):
    outcome = sandbox.run("fix", "--format", "json", *flags)
    assert outcome.err == ""
    return outcome.code, json.loads(outcome.out)


def applied(edits, text):
    lines = text.splitlines()
    for edit in reversed(edits):
        place = slice(edit["line"] - 1, edit["line"] - 1 + len(edit["removed"]))
        assert lines[place] == edit["removed"]
        lines[place] = edit["added"]
    return lines


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_the_edits_of_diff_are_those_that_get_written(sandbox, encoding, newline):
    text = newline.join(["torch==2.5.1  # café", "flask", "torchvision==0.20.1"])
    file = sandbox.given({"requirements.txt": text.encode(encoding)}, on=BLACKWELL).folder / "requirements.txt"
    code, planned = fix(sandbox, "--diff", "--change-versions")
    assert (code, planned["written"], file.read_bytes()) == (1, False, text.encode(encoding))
    assert [(one["changes_version"], one["paths"]) for one in planned["fixes"]] == [(True, ["requirements.txt"])]

    assert fix(sandbox, "--change-versions") == (0, planned | {"written": True})
    assert applied(planned["files"][0]["edits"], text) == file.read_text(encoding).splitlines()
    code, again = fix(sandbox)
    assert (code, again["written"], again["files"]) == (0, False, [])


def test_what_is_left_says_why(sandbox):
    code, answer = fix(sandbox.given("torch==2.5.1\n", on=BLACKWELL))
    assert (code, [left["reason"] for left in answer["remaining"]]) == (1, ["changes-version"])

    sandbox.given(f"-f {INDEX}/cu128/torch/\ntorch==2.7.1\n", installed={"torch": "2.7.1+cpu"})
    code, answer = fix(sandbox)
    assert (code, [left["reason"] for left in answer["remaining"]]) == (1, ["environment"])


def test_a_lock_that_keeps_the_edit_from_working_is_named(sandbox):
    project = '[tool.poetry.dependencies]\npython = "^3.12"\ntorch = "2.5.1"\n'
    lock = '[[package]]\nname = "torch"\nversion = "2.5.1"\n'
    code, answer = fix(sandbox.given({"pyproject.toml": project, "poetry.lock": lock}))
    assert (code, answer["outdated_locks"]) == (1, [{"path": "pyproject.toml", "command": "poetry lock"}])


def test_a_secret_in_a_changed_line_is_hidden_and_said_to_be(sandbox):
    sandbox.given("torch==2.5.1  # from https://me:hunter2@example.org/whl\n", on=BLACKWELL)
    _, answer = fix(sandbox, "--change-versions")
    assert answer["files"][0]["hides_secrets"]
    assert "hunter2" not in json.dumps(answer)
    assert "hunter2" in sandbox.text()
