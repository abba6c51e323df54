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
        {"README.md": readme(command, "pip install torch"), "requirements.txt": "torch==2.8.0\nnvdiffrast"}, LINUX
    )
    assert ("toolkit-missing" in sandbox.faults()) == is_missing


def test_a_package_that_the_system_lacks_has_no_say_in_torch(sandbox):
    lacking, torch = failing(sandbox.given("sglang\naccelerate", WINDOWS))
    assert (lacking["rule"], torch["rule"], torch["line"]) == (PLATFORM, "cpu-only-build", 2)
    assert "accelerate pulls in" in torch["message"]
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


OLD_TORCH_THEN_FILE = readme(
    f"pip install torch==2.1.0 torchvision==0.16.0 --index-url {INDEX}/cu121", "pip install -r requirements.txt"
)


@pytest.mark.parametrize("driver", ["535.161.08", "580.95.05"])
def test_a_package_whose_newest_release_replaces_the_readmes_torch_is_capped(sandbox, driver):
    files = {"README.md": OLD_TORCH_THEN_FILE, "requirements.txt": "peft==0.10.0\nbitsandbytes\nnumpy<2\n"}
    [finding] = failing(sandbox.given(files, machine("linux", "A100", driver, "3.10.9")))
    assert finding["line"] == 2
    assert finding["message"].endswith("Keep torch 2.1.0+cu121 with bitsandbytes<=0.45.5.")
    assert sandbox.fix("--change-versions").faults() == set()
    assert sandbox.text() == "peft==0.10.0\nbitsandbytes<=0.45.5\nnumpy<2\n"


def test_an_earlier_torch_that_the_gpu_cannot_run_is_not_to_be_kept(sandbox):
    files = {"README.md": OLD_TORCH_THEN_FILE, "requirements.txt": "bitsandbytes\n"}
    findings = failing(sandbox.given(files, machine("linux", "RTX 5090", "580.95.05", "3.10.9")))
    assert findings
    assert not any("Keep torch" in finding["message"] for finding in findings)


@pytest.mark.parametrize(
    ("torch", "page", "faults"),
    [("==2.8.0", "2.4.0+cu121", {"extension-mismatch"}), ("==2.8.0", "2.8.0+cu128", set()), ("", "2.4.0+cu121", set())],
)
def test_a_readmes_page_is_compared_with_the_torch_that_the_file_pins(sandbox, torch, page, faults):
    add_on = f"pip install torch-scatter -f https://data.pyg.org/whl/torch-{page}.html"
    files = {"README.md": readme("pip install -r requirements.txt", add_on), "requirements.txt": f"torch{torch}"}
    assert sandbox.given(files, LINUX).faults() == faults
