"""Shapes of public projects in which a check once said something false, or gave advice that could not work."""

import pytest

from tests.support.sandbox import BLACKWELL, INDEX, LINUX, MAC, WINDOWS, machine

NEEDS_WHEEL, PLATFORM = "extension-needs-wheel", "platform-unsupported-package"
CUDA_SETUP = """from setuptools import setup
from torch.utils.cpp_extension import CUDAExtension

setup(name="ops", ext_modules=[CUDAExtension("ops", ["ops.cu"])])
"""


def readme(*commands):
    return "```\n" + "".join(f"{command}\n" for command in commands) + "```\n"


def failing(sandbox):
    return [finding for finding in sandbox.check()["findings"] if finding["severity"] != "info"]


def test_a_build_that_a_wheel_replaces_is_one_finding_though_there_is_no_toolkit(sandbox):
    [finding] = failing(sandbox.given("torch==2.8.0\nflash-attn", LINUX))
    assert finding["rule"] == NEEDS_WHEEL


def test_that_build_does_not_hide_what_another_package_loses_without_a_toolkit(sandbox):
    finding = sandbox.given("torch==2.8.0\nflash-attn\nnvdiffrast", LINUX).finding("toolkit-missing")
    assert "nvdiffrast" in finding["message"]


@pytest.mark.parametrize(
    ("command", "is_missing"),
    [
        ("conda install cuda -c nvidia", False),
        ("conda install nvidia/label/cuda-12.8.1::cuda-toolkit", False),
        ("conda install cuda-cudart -c nvidia", True),
        ("conda install ninja", True),
    ],
)
def test_a_toolkit_that_the_readme_installs_with_conda_counts(sandbox, command, is_missing):
    sandbox.given(
        {"README.md": f"For torch:\n{readme(command)}", "requirements.txt": "torch==2.8.0\nnvdiffrast"}, LINUX
    )
    assert ("toolkit-missing" in sandbox.faults()) == is_missing


def test_a_package_that_the_system_lacks_has_no_say_in_torch(sandbox):
    lacking, torch = failing(sandbox.given("sglang\naccelerate", WINDOWS))
    assert (lacking["rule"], torch["rule"], torch["line"]) == (PLATFORM, "cpu-only-build", 2)
    assert "accelerate brings" in torch["message"]
    assert "+cu" in torch["message"]
    assert sandbox.fix("--change-versions").faults() == set()


def test_a_repository_of_cuda_code_is_not_to_be_built_on_a_mac(sandbox):
    [finding] = failing(sandbox.given("torch==2.8.0\ngit+https://github.com/Dao-AILab/flash-attention.git", MAC))
    assert finding["rule"] == PLATFORM


def test_the_projects_own_cuda_code_is_not_to_be_built_on_a_mac(sandbox):
    sandbox.given({"requirements.txt": "torch==2.8.0\n./ops", "ops/setup.py": CUDA_SETUP}, MAC)
    assert "leave it out" in sandbox.finding(NEEDS_WHEEL)["message"]


def test_a_conda_command_is_not_called_a_file(sandbox):
    sandbox.given({"README.md": readme("conda install pytorch==2.4.0 pytorch-cuda=12.1 -c pytorch -c nvidia")}, MAC)
    assert sandbox.finding(PLATFORM)["message"].endswith("Run the command without it.")


@pytest.mark.parametrize("name", ["serving/requirements.txt", "requirements-serving.txt"])
def test_an_optional_part_for_other_systems_does_not_fail_the_project(sandbox, name):
    sandbox.given({"requirements.txt": "torch==2.8.0", name: "tensorrt"}, MAC)
    assert sandbox.findings() == {PLATFORM: "info"}


def test_the_only_file_still_fails_for_a_package_of_other_systems(sandbox):
    assert sandbox.given({"serving/requirements.txt": "tensorrt"}, MAC).faults() == {PLATFORM}


def test_a_side_file_goes_on_top_of_the_torch_of_a_pinned_companion(sandbox):
    main = f"--extra-index-url {INDEX}/cu128\ntorchaudio==2.8.0+cu128"
    assert sandbox.given({"requirements.txt": main, "requirements-models.txt": "peft"}, WINDOWS).faults() == set()


def test_nothing_is_assumed_about_the_torch_of_a_nightly_wheel(sandbox):
    wheel = "https://example.org/vllm-9.0.0.dev1-cp38-abi3-manylinux1_x86_64.whl"
    sandbox.given(wheel, machine("linux", "A100", "535.161.08"))
    assert sandbox.faults() == set()
    assert sandbox.predicted()["torch"] is None


@pytest.mark.parametrize(("on", "faults"), [(BLACKWELL, {"gpu-unsupported"}), (WINDOWS, set())])
def test_pip_keeps_the_torchvision_that_conda_installed(sandbox, on, faults):
    conda = "conda install pytorch==2.4.0 torchvision pytorch-cuda=12.1 -c pytorch -c nvidia"
    files = {"README.md": readme(conda, "pip install -r requirements.txt"), "requirements.txt": "timm"}
    assert sandbox.given(files, on).faults() - {"known-issue"} == faults
