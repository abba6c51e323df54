"""`--format json`. The sandbox holds each document to the schema."""

import json

import pytest

from tests.support.sandbox import BLACKWELL, INDEX, MAC, PASCAL
from torchready.rules.registry import RULES

JSON = ("--format", "json")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["check", "nowhere", *JSON], "no such file"),
        (["check", "--format=json", "--frobnicate"], "unrecognized arguments"),
        ([*JSON, "frobnicate"], "invalid choice"),
        ([*JSON, "explain", "cpu-only"], "did you mean"),
        (["doctor", *JSON, "--env", "https://me:hunter2@example.org/é"], "***@example.org"),
    ],
)
def test_a_failure_is_a_document_too(sandbox, arguments, words):
    outcome = sandbox.bare(*arguments)
    error = json.loads(outcome.out)["error"]
    assert (outcome.code, error["reason"], outcome.err) == (2, "failed", f"torchready: {error['message']}\n")
    assert words in error["message"]


@pytest.mark.parametrize(
    ("raised", "code", "reason"), [(KeyError, 2, "internal"), (KeyboardInterrupt, 130, "interrupted")]
)
def test_a_bug_and_an_interruption_are_told_apart(sandbox, monkeypatch, raised, code, reason):
    def fail(*_):
        raise raised

    monkeypatch.delenv("TORCHREADY_DEBUG")
    monkeypatch.setattr("torchready.session.machines.current_matrix", fail)
    outcome = sandbox.run("check", *JSON)
    assert (outcome.code, json.loads(outcome.out)["error"]["reason"]) == (code, reason)


def test_the_rules_and_their_pages(sandbox):
    assert [rule["name"] for rule in json.loads(sandbox.bare("explain", *JSON).out)["rules"]] == list(RULES)
    rule = json.loads(sandbox.bare("explain", "cpu-only-build", *JSON).out)
    assert sandbox.bare("explain", "cpu-only-build").out == f"# {rule['name']}\n\n{rule['page']}\n"


def explained(sandbox, error):
    outcome = sandbox.given({"error.txt": error}).run("explain", "--error", "error.txt", *JSON)
    return outcome.code, json.loads(outcome.out)


def test_a_known_error_comes_with_the_finding_that_confirms_it(sandbox):
    sandbox.given({}, on=BLACKWELL, installed={"torch": "2.5.1+cu124"})
    code, answer = explained(
        sandbox, "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    )
    assert (code, answer["known"], answer["remedy"]) == (0, True, "install")
    assert answer["finding"]["rule"] in sandbox.faults()
    assert answer["explanation"][0] == answer["cause"]


def test_an_unknown_error_has_no_cause(sandbox):
    code, answer = explained(sandbox, "ValueError: too few apples")
    assert (code, answer["known"], answer["cause"], answer["finding"]) == (1, False, None, None)


def test_a_pasted_machine_has_its_facts_and_its_file(sandbox):
    report = [
        "PyTorch version: 2.5.1+cu124",
        "OS: Ubuntu 22.04.4 LTS (x86_64)",
        "GPU models and configuration: GPU 0: NVIDIA GeForce RTX 4090",
        "Nvidia driver version: 550.54.14",
    ]
    sandbox.given({"report.txt": "\n".join(report)})
    pasted = json.loads(sandbox.bare("machine", "--from", "report.txt", *JSON).out)
    assert (pasted["gpus"][0]["architecture"], pasted["driver"]["version"]) == ("sm_89", "550.54.14")
    assert pasted["reported_torch"] == "2.5.1+cu124"
    assert sandbox.bare("machine", "--from", "report.txt").out.endswith(f".\n{pasted['machine_file']}")


def test_the_builds_that_fit_say_where_each_is(sandbox):
    releases = json.loads(sandbox.run("matrix", "show", *JSON, on=PASCAL).out)["builds"]["releases"]
    release = next(one for one in releases if one["version"] == "2.8.0")
    builds = [(build["full_version"], build["index_url"]) for build in release["builds"]]
    assert builds == [("2.8.0+cu126", f"{INDEX}/cu126")]
    assert (release["on_pypi"], release["companions"]["torchvision"]) == ("cu128", "0.23.0")
    on_a_mac = json.loads(sandbox.run("matrix", "show", *JSON, on=MAC).out)["builds"]["releases"]
    assert [build["index_url"] for one in on_a_mac if one["version"] == "2.8.0" for build in one["builds"]] == [None]
