"""`--os` and `--python`, alone and with `--gpu` and `--driver`."""

import json
import sys

import pytest

from tests.support.environments import write_environment
from tests.support.sandbox import INDEX, LINUX, MAC, WINDOWS, machine
from torchready.formats.machine_file import parse_machine
from torchready.system.machine import operating_system

JETSON = machine("linux", "Jetson AGX Orin", None, arch="aarch64", jetpack="6.2")


def described(sandbox, on, flags):
    outcome = sandbox.run("machine", *flags.split(), on=on)
    assert outcome.code == 0, outcome.err
    found = parse_machine(outcome.out, "output")
    gpus = None if found.gpus is None else len(found.gpus) + len(found.other_gpus)
    return f"{'wsl' if found.wsl else found.os}-{found.arch}", gpus, found.driver.version or found.driver.state


@pytest.mark.parametrize(
    ("on", "flags", "expected"),
    [
        (LINUX, "--os linux", ("linux-x86_64", 1, "580.95.05")),
        (LINUX, "--os Win", ("windows-x86_64", 1, "unknown")),
        (WINDOWS, "--os wsl", ("wsl-x86_64", 1, "581.57")),
        (WINDOWS, "--os ubuntu --driver 550", ("linux-x86_64", 1, "550")),
        (WINDOWS, "--os mac", ("macos-arm64", 0, "none")),
        (WINDOWS, "--os macos-intel", ("macos-x86_64", 0, "none")),
        (LINUX, "--os linux-arm64", ("linux-aarch64", None, "unknown")),
        (MAC, "--os linux", ("linux-x86_64", None, "unknown")),
        (MAC, "--os windows --gpu 7900xtx", ("windows-x86_64", 1, "none")),
        (MAC, "--os linux --gpu orin-nano", ("linux-aarch64", 1, "unknown")),
        (LINUX, "--gpu GH200", ("linux-aarch64", 1, "unknown")),
        (JETSON, "--os windows", ("windows-x86_64", None, "unknown")),
        (machine("linux", None), "--os windows", ("windows-x86_64", 0, "none")),
        (machine("linux", None), "--os windows --driver 560", ("windows-x86_64", None, "560")),
    ],
)
def test_only_what_can_be_on_the_other_system_is_carried_over(sandbox, on, flags, expected):
    assert described(sandbox, on, flags) == expected


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--os beos", "windows, linux, wsl or macos"),
        ("--os linux-z80", "linux-aarch64"),
        ("--os mac --gpu 4090", "give linux or windows"),
        ("--os windows --gpu m2", "give macos"),
        ("--os wsl --gpu orin-nano", "give linux-aarch64"),
        ("--os linux-x86_64 --gpu orin-nano", "give linux-aarch64"),
        ("--os linux-x86_64 --gpu GB10", "give linux-aarch64"),
        ("--os mac --driver 575", "does not have"),
        ("--driver 12.4", "CUDA Version"),
        ("--driver 32.0.15.8115", "Device Manager"),
        ("--python 2.7", "3.12, 3.12.4 or 3.13t"),
        ("--python .venv/bin/python", "environment"),
    ],
)
def test_nonsense_is_refused_with_the_choices(sandbox, flags, said):
    outcome = sandbox.run("check", *flags.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert said in outcome.err


@pytest.mark.parametrize(
    ("python", "faults"),
    [("3.11", set()), ("3.11.9", set()), ("py311", set()), ("312", set()), ("3.13t", {"python-unsupported"})],
)
def test_the_typed_python_takes_the_place_of_the_machine_files(sandbox, python, faults):
    report = sandbox.given("torch==2.4.1\n", on=LINUX).check("--python", python)
    assert {finding["rule"] for finding in report["findings"] if finding["severity"] != "info"} == faults


@pytest.mark.skipif(sys.platform != "linux", reason="the detected machine is Linux")
@pytest.mark.parametrize("folder", ["", "api/"])
@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--os linux --python 3.12", "problem"),
        ("--python 3.11", "not-installed"),
        ("--os wsl", "not-installed"),
        ("--os mac", "not-installed"),
    ],
)
def test_an_environment_is_judged_only_where_it_would_run(here, monkeypatch, folder, flags, status):
    monkeypatch.setattr(operating_system, "current_arch", lambda environ: "x86_64")
    monkeypatch.setattr(operating_system, "is_wsl", lambda root="": False)
    here.given({f"{folder}requirements.txt": "torch==2.9.1\n"}, on=LINUX)
    write_environment(here.folder / f"{folder}.venv", {"torch": "2.9.1+cpu"}, python="3.12.4", os="linux")
    assert json.loads(here.run("check", "--format", "json", *flags.split()).out)["status"] == status


@pytest.mark.parametrize("command", ["install --yes", "verify"])
@pytest.mark.parametrize("flags", ["--os linux", "--python 3.12"])
def test_nothing_is_installed_or_run_for_a_what_if_machine(sandbox, command, flags):
    outcome = sandbox.given("torch\n", on=LINUX).run(*command.split(), *flags.split())
    assert outcome.code == 2
    assert "describe another machine" in outcome.err
    assert [path.name for path in sandbox.folder.iterdir()] == ["requirements.txt"]


@pytest.mark.parametrize("command", ["check", "suggest"])
def test_a_driver_that_is_older_than_the_gpu_is_a_finding(sandbox, command):
    outcome = sandbox.given(f"--index-url {INDEX}/cu128\ntorch==2.8.0\n", on=LINUX).run(
        command, "--gpu", "5090", "--driver", "535"
    )
    assert outcome.code == 1
    assert "570 or newer" in " ".join((outcome.out + outcome.err).split())
