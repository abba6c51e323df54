"""`verify --format json`, with a stand-in torch."""

import json

import pytest

from tests.support.sandbox import machine
from tests.support.systems import linux_only
from tests.verify.project import Project

pytestmark = [pytest.mark.slow, linux_only("the machine file's system")]


@pytest.fixture
def project(sandbox):
    project = Project(sandbox.folder)
    sandbox.machine, sandbox.environment = machine("linux", driver="550.54.14"), project.root
    return project


def verified(sandbox):
    outcome = sandbox.run("verify", "--format", "json")
    assert "Verifying torch" in outcome.err
    document = json.loads(outcome.out)
    assert document["environment"] == "venv"
    return outcome.code, document["verification"]


def test_a_pass_names_the_gpu(sandbox, project):
    project.add_torch()
    code, result = verified(sandbox)
    assert (code, result["passed"], result["device"], result["next_step"]) == (0, True, "cuda", None)
    assert result["device_names"] == ["NVIDIA GeForce RTX 4090"]


def test_a_failure_has_its_cause_without_secrets(sandbox, project):
    project.add_torch()
    (project.site / "torch/__init__.py").write_text("raise OSError('https://me:hunter2@example.org/a')")
    code, result = verified(sandbox)
    assert (code, result["torch_passed"], result["device"]) == (1, False, None)
    assert "https://***@example.org/a" in result["cause"]


def test_an_add_on_fails_by_itself(sandbox, project):
    project.add_torch()
    project.add("torchvision", "0.20.1+cu124", {"torchvision/__init__.py": "raise ImportError('undefined symbol: x')"})
    code, result = verified(sandbox)
    assert (code, result["passed"], result["torch_passed"]) == (1, False, True)
    assert [(one["name"], one["verdict"]) for one in result["add_ons"]] == [("torchvision", "fails")]
