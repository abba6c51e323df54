import json
import os
import re
import subprocess
import sys

import pytest

from tests.support.nvml import stand_in
from tests.support.sandbox import INDEX, PASCAL, WINDOWS, machine
from tests.support.systems import posix_only
from torchready.formats.machine_file import parse_machine
from torchready.report.terminal import Terminal
from torchready.rules.registry import RULES

SECRET = "https://user:hunter2@mirror.example.org/pytorch/whl/cu121"


def test_text_shows_the_line_with_a_caret(sandbox):
    outcome = sandbox.given("flask\n\ttorch==2.5.1  # model\n").run("check")
    assert outcome.code == 1
    assert outcome.out.splitlines()[:3] == [
        "requirements.txt:2:2: warning[cpu-only-build]",
        "  2 |     torch==2.5.1  # model",
        "    |     ^^^^^^^^^^^^",
    ]
    assert "(torchready fix)" in outcome.out
    assert "\x1b" not in outcome.out


def test_colour_is_for_terminals_and_those_who_ask(sandbox, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[1;33mwarning" in sandbox.given("torch==2.5.1").run("check").out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in sandbox.run("check").out


def test_json_has_the_promised_keys(sandbox):
    report = sandbox.given({"a/requirements.txt": "flask\ntorch==2.5.1\n"}).check()
    (finding,), (prediction,) = report["findings"], report["predictions"]
    assert (report["schema"], report["status"]) == (1, "problem")
    place = {"path": "a/requirements.txt", "line": 2}
    assert finding.items() >= {**place, "column": 1, "rule": "cpu-only-build", "severity": "warning"}.items()
    assert finding["fixes"][0]["changes_version"] is False
    assert prediction.items() >= {**place, "package": "torch", "version": "2.5.1", "variant": "cpu"}.items()


def test_github_annotations_cannot_be_broken_out_of(sandbox):
    name = "a,b:c\n::error::x/requirements.txt" if os.name == "posix" else "a,b/requirements.txt"
    (line,) = sandbox.given({name: "torch==2.5.1\n"}).run("check", "--format", "github").out.splitlines()
    assert line.startswith("::warning title=torchready (cpu-only-build),file=a%2Cb")
    assert line.count("::") == 2


@pytest.mark.parametrize("name", ["github", "sarif"])
def test_paths_for_github_start_from_the_top_of_the_repository(sandbox, name):
    (sandbox.root / ".git").mkdir()
    assert re.search(
        r'[="]project/requirements.txt', sandbox.given("torch==2.5.1\n").run("check", "--format", name).out
    )


@pytest.mark.parametrize("width", range(40, 46))
def test_a_command_is_reworded_for_the_editor_wherever_the_line_breaks(width):
    lines = Terminal(width=width, in_editor=True).paragraph(f"{'x' * 26} `torchready verify` next", "")
    assert " ".join(lines) == f'{"x" * 26} "Verify GPU" next'


def test_sarif_has_rules_and_places(sandbox):
    sandbox.given("flask\ntorch==2.5.1\n", installed={"torch": "2.2.2+cu121", "numpy": "2.0.0"})
    (run,) = json.loads(sandbox.run("check", "--format", "sarif").out)["runs"]
    for result in run["results"]:
        assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
        place = result["locations"][0]["physicalLocation"]
        assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("requirements.txt", 2)
    assert {result["ruleId"] for result in run["results"]} >= {"cpu-only-build", "numpy-abi"}


@pytest.mark.parametrize(
    "command",
    [
        ("check",),
        *(("check", "--format", name) for name in ("json", "github", "sarif")),
        ("fix", "--diff"),
        ("doctor",),
    ],
)
def test_credentials_and_control_characters_are_never_printed(sandbox, command):
    text = f"--index-url {SECRET}  # \x1b[2J\ntorch==2.5.1+cu124\nflask\ntorchvision -f {SECRET}?token=hunter2\n"
    outcome = sandbox.given(text).run(*command)
    assert outcome.out
    assert "hunter2" not in outcome.out + outcome.err
    assert "\x1b" not in outcome.out


def test_a_diff_on_a_terminal_says_what_the_edit_costs_others(sandbox, monkeypatch):
    sandbox.given("torch==2.9.1\n", on=machine("linux", "RX 7900 XTX", None))
    assert "NVIDIA" not in sandbox.run("fix", "--diff").out
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "NVIDIA's GPUs" in " ".join(sandbox.run("fix", "--diff").out.split())


def test_diff_writes_nothing(sandbox):
    outcome = sandbox.given("torch==2.5.1\n").run("fix", "--diff")
    assert (outcome.code, sandbox.text()) == (1, "torch==2.5.1\n")
    assert f"+-f {INDEX}/cu124/torch/" in outcome.out.splitlines()


@posix_only("file modes")
def test_fix_keeps_a_link_and_its_files_mode(sandbox):
    real = sandbox.given({"pins": "torch==2.5.1\n"}).folder / "pins"
    real.chmod(0o640)
    (sandbox.folder / "requirements.txt").symlink_to(real)
    assert sandbox.run("fix").code == 0
    assert (sandbox.folder / "requirements.txt").is_symlink()
    assert (real.stat().st_mode & 0o777, real.read_text()[:3]) == (0o640, "-f ")


def test_a_failed_write_leaves_the_file_whole(sandbox, monkeypatch):
    def full(_descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    outcome = sandbox.given("torch==2.5.1\n").run("fix")
    assert (outcome.code, "No space left" in outcome.err) == (2, True)
    assert (os.listdir(sandbox.folder), sandbox.text()) == (["requirements.txt"], "torch==2.5.1\n")


@pytest.mark.parametrize(
    ("files", "arguments", "words"),
    [
        ({}, ["check", "nowhere"], "no such file"),
        ({}, ["check", "--env", "."], "not a virtual environment"),
        ({}, ["check", "--machine", "nowhere.toml"], "does not exist"),
        ({"m.toml": "os = 'beos'"}, ["check", "--machine", "m.toml"], "m.toml"),
        ({"m.toml": "os = "}, ["check", "--machine", "m.toml"], "not valid TOML"),
        ({"torchready.toml": "ignore = ['cpu']"}, ["check"], "not a rule"),
        ({"torchready.toml": "ignore = 'a'"}, ["check"], "list of strings"),
        ({"pyproject.toml": "[tool.torchready]\nrun = ['a']"}, ["check"], "no setting 'run'"),
        ({"torchready.toml": "machines = ['gone.toml']"}, ["check"], "gone.toml"),
        ({}, ["explain", "cpu-only"], "did you mean cpu-only-build"),
        ({}, ["check", "--format", "xml"], "invalid choice"),
        ({}, ["frobnicate"], "invalid choice"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_code_2(sandbox, files, arguments, words):
    outcome = sandbox.given(files).bare(*arguments)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert words in outcome.err


def test_every_rule_is_explained(sandbox):
    assert [line.split()[0] for line in sandbox.bare("explain").out.splitlines()] == list(RULES)
    assert all(sandbox.bare("explain", rule).out.count("\n\n") >= 2 for rule in RULES)


def test_matrix_show_lists_only_what_fits(sandbox):
    rows = {line.split()[0]: line.split() for line in sandbox.run("matrix", "show", on=PASCAL).out.splitlines() if line}
    assert rows["2.8.0"] == ["2.8.0", "cu126", "cu128", "0.23.0", "2.8.0"]
    assert "2.15.0" not in rows
    assert (
        "No build works with this Python"
        in sandbox.run("matrix", "show", on=machine(gpu="RTX 5090", python="3.8.10")).out
    )


def test_doctor_gives_each_verdict_and_one_next_step(sandbox):
    outcome = sandbox.given("torch\n", on=WINDOWS, installed={"torch": "2.5.1+cpu"}).run("doctor")
    verdicts = {line.split()[0]: line.split()[1] for line in outcome.out.partition("\n\n")[0].splitlines()}
    assert (
        verdicts.items()
        >= {"GPU": "ok", "Driver": "ok", "Python": "ok", "Environment": "ok", "torch": "problem"}.items()
    )
    assert (outcome.code, outcome.out.splitlines()[-1]) == (1, "Next: Run `torchready install`.")
    assert sandbox.run().out == outcome.out


def test_machine_prints_what_the_driver_says(sandbox):
    command = [sys.executable, "-m", "torchready", "machine"]
    done = subprocess.run(
        command, cwd=sandbox.folder, env=os.environ | stand_in("570.86.15"), capture_output=True, text=True
    )
    detected = parse_machine(done.stdout, "output")
    assert (detected.driver.version, detected.gpus[0].capability) == ("570.86.15", (8, 9))


def test_watch_reports_again_after_a_change(sandbox):
    sandbox.given("torch==2.5.1\n").check()
    command = [
        sys.executable,
        "-m",
        "torchready",
        "check",
        "--watch",
        "--format",
        "json",
        "--machine",
        "../machine.toml",
    ]
    with subprocess.Popen(command, cwd=sandbox.folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert json.loads(process.stdout.readline())["status"] == "problem"
            sandbox.fix()
            assert json.loads(process.stdout.readline())["status"] == "not-installed"
        finally:
            process.kill()
