"""No command answers with itself, and `install` has something to say wherever a check sends the user to it."""

import re

import pytest

from tests.support.cases import CASES, set_up_case
from tests.support.environments import site_packages, write
from tests.support.libraries import install_package
from tests.support.sandbox import LINUX
from tests.support.stand_in_torch import torch_files
from torchready.model.commands import commands_in

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("warm_matrix")]

NCCL = "nvidia/nccl/lib/libnccl.so.2"


def advises(command, text):
    """Tell whether a sentence starts with the command. After another step, as in "then run", it is no circle."""
    return re.search(rf"Run `torchready {command}`", " ".join(text.split())) is not None


def assert_no_circle(sandbox):
    findings = [finding for finding in sandbox.check()["findings"] if finding["severity"] != "info"]
    sent_to_install = any("install" in commands_in(finding["message"]) for finding in findings)
    plan = sandbox.run("install", "--dry-run")
    answer = plan.out + plan.err
    assert not advises("install", answer), answer
    assert not (sent_to_install and answer.strip() == "Nothing needs to be installed."), findings
    for command in ("doctor", "fix"):
        outcome = sandbox.run(command)
        assert not advises(command, outcome.out + outcome.err), outcome
    return sent_to_install


def test_the_cases_that_have_an_environment(sandbox):
    sent_to_install = 0
    for number, name in enumerate(CASES):
        case_sandbox = type(sandbox)(sandbox.root / str(number))
        if "installed" in set_up_case(case_sandbox, name):
            write(site_packages(case_sandbox.environment) / "pip/__main__.py")
            sent_to_install += assert_no_circle(case_sandbox)
    assert sent_to_install > 5


FAULTS = {
    "lost library": lambda site: (site / "torch/lib/libtorch_cuda.so").unlink(),
    "cut library": lambda site: write(site / NCCL, "cu"),
    "lost module": lambda site: (site / "torch/cuda.py").unlink(),
    "lost version": lambda site: (site / "torch/version.py").unlink(),
    "lost package": lambda site: (site / "torch").rename(site / "other"),
    "lost requirement": lambda site: (site / "nvidia_nccl_cu13-2.30.dist-info").rename(site / "other"),
    "overwritten": lambda site: install_package(site, "nvidia-nccl-cu12", "2.21", {NCCL: "for CUDA 12, older"}),
    "two runtimes": lambda site: install_package(site, "onnxruntime", "1.0", {"onnxruntime/core.so": "cpu only"}),
}


@pytest.mark.parametrize("version", ["2.14.1", "2.15.0.dev20260801+cu130", "2.15.0a0+git1a2b3c"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_files(sandbox, fault, version):
    site = site_packages(sandbox.given("torch\n", on=LINUX, installed={"numpy": "2.0.0"}).environment)
    write(site / "pip/__main__.py")
    files = torch_files(version, "13.0") | {"torch/lib/libtorch_cuda.so": "a library"}
    install_package(site, "torch", version, files, requires=["nvidia-nccl-cu13==2.30"])
    install_package(site, "nvidia-nccl-cu13", "2.30", {NCCL: "for CUDA 13"})
    install_package(site, "onnxruntime-gpu", "1.0", {"onnxruntime/core.so": "gpu"})
    FAULTS[fault](site)
    assert assert_no_circle(sandbox)


@pytest.mark.parametrize("lost", ["torch", "torch/__init__.py", "torch/version.py", "torchvision"])
@pytest.mark.parametrize("files", ["torch\n", "--extra-index-url https://wheels.example.org/simple\ntorch\n"])
def test_a_package_that_has_lost_its_modules_comes_back_in_its_release(sandbox, lost, files):
    installed = {"torch": "2.14.1", "torchvision": "0.29.1", "numpy": "2.0.0"}
    site = site_packages(sandbox.given(files, on=LINUX, installed=installed).environment)
    write(site / "pip/__main__.py")
    (site / lost).rename(sandbox.root / "elsewhere")
    plan = sandbox.run("install", "--dry-run").out
    assert re.findall(r"Install +(\S+)", plan) == ["torch==2.14.1", "torchvision==0.29.1"]
