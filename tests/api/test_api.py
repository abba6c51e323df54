"""The Python API's answers, which are those of the command line."""

import json
import os
import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import torchready
from tests.support.environments import write_environment
from tests.support.sandbox import BLACKWELL, INDEX, LINUX, MAC, WINDOWS, machine, write_machine
from tests.support.schema import validated
from torchready import TorchreadyError, WhatIf

pytestmark = pytest.mark.usefixtures("warm_matrix")


@pytest.fixture
def project(here, monkeypatch):
    """The current folder, on a detected Linux machine with an RTX 4090."""
    monkeypatch.chdir(here.folder)
    return here.given("torch==2.5.1\n", on=LINUX)


def rules(result):
    return [finding.rule for finding in result.findings if finding.severity != "info"]


def test_a_result_has_the_keys_of_the_json_and_cannot_be_changed(project):
    result = torchready.check(machine=write_machine(project.root / "pc.toml", WINDOWS))
    (finding,) = result.findings
    assert (result.status, result.passed) == ("problem", False)
    assert (finding.rule, finding.path, finding.line) == ("cpu-only-build", "requirements.txt", 1)
    assert result.machine.gpus == (torchready.GpuInfo("nvidia", "RTX 4090", "sm_89"),)
    assert validated(result.to_json())["findings"][0]["fixes"][0]["title"] == finding.fixes[0].title
    result.to_json()["findings"].clear()
    assert {result} == {pickle.loads(pickle.dumps(result))}
    with pytest.raises(AttributeError):
        result.status = "ready"


@pytest.mark.parametrize("paths", ["a", Path("a"), ["a/requirements.txt"], (Path("a"), "a/requirements.txt")])
def test_paths_are_strings_or_path_objects_alone_or_in_a_list(project, paths):
    project.given({"a/requirements.txt": "torch==2.6.0\n"})
    assert [(one.path, one.version) for one in torchready.check(paths).predictions] == [("a/requirements.txt", "2.6.0")]


def test_a_what_if_changes_this_computer_or_a_machine_file(project):
    assert torchready.check().passed
    assert rules(torchready.check(machine=WhatIf(gpu="RTX 5090"))) == ["gpu-unsupported"]
    assert rules(torchready.check(machine=WhatIf(python="3.14"))) == ["python-unsupported"]
    file = write_machine(project.root / "pc.toml", WINDOWS)
    changed = torchready.check(machine=WhatIf(gpu="RTX 3060", machine=file)).machine
    assert (changed.os, changed.gpus[0].architecture) == ("windows", "sm_86")


def test_several_machine_files_are_all_checked(project):
    files = [write_machine(project.root / f"{name}.toml", keys) for name, keys in (("old", LINUX), ("new", BLACKWELL))]
    faults = [one for one in torchready.check(machine=files).findings if one.severity != "info"]
    assert [(one.rule, one.target) for one in faults] == [("gpu-unsupported", "new")]


def test_a_detected_machine_gives_the_same_answer_without_asking_the_driver(project, monkeypatch):
    detected = torchready.detect_machine()
    # Found by discovery, and with another Python than the machine was detected with.
    write_environment(project.folder / "other/.venv", {"torch": "2.5.1+cpu"}, python="3.11.9", os="linux")
    expected = torchready.check("other")
    monkeypatch.setattr("torchready.system.machine.detect.probe_machine", None)
    assert torchready.check("other", machine=detected) == expected
    assert rules(expected) == ["cpu-only-build"]
    with pytest.raises(TorchreadyError, match="WhatIf"):
        torchready.check(machine=detected._replace(os="windows"))


def test_detect_machine_is_what_the_command_prints(project):
    project.machine = machine("linux", ["RTX 4090", "RX 7900 XTX"], env={"CUDA_VISIBLE_DEVICES": ""})
    detected = torchready.detect_machine()
    assert [(gpu.vendor, gpu.architecture) for gpu in detected.gpus] == [("nvidia", "sm_89"), ("amd", "gfx1100")]
    assert (detected.driver.version, detected.python) == ("581.57", "3.12")
    printed = json.loads(project.run("machine", "--format", "json").out)
    # The file has the free space of the disk, which changes.
    assert printed | {"machine_file": ""} == detected.to_json() | {"machine_file": ""}


@pytest.mark.parametrize(("keys", "vendors"), [(MAC, ["apple"]), (machine("linux", None), [])])
def test_an_empty_list_of_gpus_means_that_there_is_none(project, keys, vendors):
    project.machine = keys
    assert [gpu.vendor for gpu in torchready.detect_machine().gpus] == vendors


@pytest.mark.parametrize(
    ("installed", "on", "status"),
    [
        ({"torch": "2.5.1+cu124"}, LINUX, "ready"),
        ({"torch": "2.5.1+cu124"}, BLACKWELL, "problem"),
        ({"torch": "2.5.1+cpu"}, LINUX, "problem"),
        ({"torch": "2.5.1+cpu"}, machine("linux", None), "cpu"),
        ({}, LINUX, "no-torch"),
    ],
)
def test_without_paths_the_current_folder_plays_no_part(project, installed, on, status):
    files = {"requirements.txt": "torch==0.0\n", "torchready.toml": "broken = "}
    project.given(files, on=on, installed=installed)
    result = torchready.check([], env=project.environment)
    assert (result.status, result.predictions, result.not_judged) == (status, (), ())
    assert (result.torch and "+".join(result.torch)) == installed.get("torch")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"paths": "nowhere"}, "no such file"),
        ({"env": "."}, "not a virtual environment"),
        ({"env": ""}, "empty"),
        ({"machine": "requirements.txt"}, "not valid TOML"),
        ({"machine": WhatIf(gpu="Voodoo 2")}, "not a known GPU"),
        ({"machine": WhatIf(os="mac", gpu="RTX 4090")}, "give linux or windows"),
        ({"machine": WhatIf(driver="new")}, "not a version"),
        ({"machine": WhatIf(python="bin/python")}, "not a version"),
        ({"paths": f"https://me:{'hunter'}2@example.org/r.txt"}, r"\*\*\*@example.org"),
    ],
)
def test_there_is_one_exception_and_it_shows_no_secret(project, arguments, words):
    with pytest.raises(TorchreadyError, match=words) as raised:
        torchready.check(**arguments)
    assert raised.value.reason == "failed"
    assert "--" not in str(raised.value), "a program has no flags"
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_a_bug_of_ours_is_that_exception_too(project, monkeypatch):
    monkeypatch.delenv("TORCHREADY_DEBUG")
    monkeypatch.setattr("torchready.system.machine.detect.probe_machine", None)
    with pytest.raises(TorchreadyError) as raised:
        torchready.detect_machine()
    assert pickle.loads(pickle.dumps(raised.value)).reason == "internal"


@pytest.mark.parametrize("arguments", [{"paths": None}, {"machine": 5090}, {"machine": WhatIf(python=3.10)}])
def test_a_wrong_type_is_a_type_error(project, arguments):
    with pytest.raises(TypeError):
        torchready.check(**arguments)


def test_threads_get_the_answers_that_one_call_after_another_gets(project):
    project.given({"requirements.txt": f"-f {INDEX}/cu124/torch/\ntorch==2.5.1\n", "train.py": "import torch\n"})
    machines = [WhatIf(gpu=gpu) for gpu in ("RTX 5090", "RTX 3060", "RX 7900 XTX", "Arc B580")] * 2
    with ThreadPoolExecutor(len(machines)) as pool:
        results = list(pool.map(lambda one: torchready.check(machine=one), machines))
    assert results == [torchready.check(machine=one) for one in machines]


def test_suggest_is_what_the_command_prints(project):
    result = torchready.suggest(["torch==2.7.1", "torchvision"], installer="uv", machine=torchready.detect_machine())
    assert project.run("suggest", "torch==2.7.1", "torchvision", "--installer", "uv").out.splitlines() == [
        *result.commands
    ]
    assert {torchready.suggest()} == {torchready.suggest(["torch"])}
    with pytest.raises(TorchreadyError, match="the installers are"):
        torchready.suggest(installer="npm")


def test_a_second_call_sees_what_has_changed(project):
    assert torchready.check().passed
    project.given(f"--index-url {INDEX}/cpu\ntorch==2.5.1+cu124\n")
    assert not torchready.check(os.curdir).passed
