"""`verify` on the GPUs of AMD, Intel and Apple and on a Jetson, with a stand-in torch in a real venv."""

import pytest

from tests.support.sandbox import machine as machine_keys
from tests.support.systems import linux_only
from tests.verify.project import NO_GPU, WITH_GPU, Project
from torchready.model.machine import Machine, OtherGpu

pytestmark = pytest.mark.slow

RX_7900 = OtherGpu("amd", "AMD Radeon RX 7900 XTX", "gfx1100", driver="amdgpu")
RX_6700 = OtherGpu("amd", "AMD Radeon RX 6700 XT", "gfx1031", driver="amdgpu")
RAPHAEL = OtherGpu("amd", "AMD Radeon Graphics", "gfx1036", driver="amdgpu")
B580 = OtherGpu("intel", "Intel(R) Arc(TM) B580 Graphics", driver="xe")
IRIS_XE = OtherGpu("intel", "Intel(R) Iris(R) Xe Graphics", driver="i915")
MAC = Machine("macos", "arm64", gpus=(), os_version="15.1")
ROCM, XPU = "2.9.1+rocm6.4", "2.9.1+xpu"

ROCBLAS_ABORTS = """
import os, sys
def _mm(a, b, _right=Tensor.mm):
    if a.device != "cpu":
        sys.stderr.write("rocBLAS error: Cannot read /lib/rocblas/library/TensileLibrary.dat: No such file\\n")
        sys.stderr.flush()
        os.abort()
    return _right(a, b)
Tensor.mm = _mm
"""
ZLUDA = """
cuda.get_device_name = lambda number: "AMD Radeon RX 7900 XTX [ZLUDA]"
backends.cudnn.enabled = True
def _conv2d(images, weights):
    if images.device != "cpu" and backends.cudnn.enabled:
        raise RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR")
    return conv2d(images, weights)
nn.functional.conv2d = _conv2d
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def having(*gpus, **more):
    return NO_GPU._replace(other_gpus=gpus, **more)


def seen(*gpus):
    return ";".join(f"{gpu.name}={gpu.architecture or ''}" for gpu in gpus)


def verify(project, version, *gpus, fault="", **variables):
    project.add_torch(version, fault)
    return project.verify(having(*gpus), **{"STAND_IN_GPUS": seen(*gpus)} | variables)


def test_a_radeon_runs_its_own_kernels(project):
    result = verify(project, ROCM, RX_7900)
    assert (result.proves_device, result.device, result.device_names) == (True, "rocm", (RX_7900.name,))
    assert "gfx1100" in result.arch_list
    assert "cuda:0 name ... ok  AMD Radeon RX 7900 XTX (gfx1100)" in project.printed
    assert project.remembered(having(RX_7900)) == result


def test_being_available_is_not_having_kernels(project):
    result = verify(project, ROCM, RX_6700)
    assert "is_available() ... ok  True" in project.printed
    assert not result.passed
    assert "no code for your RX 6700 XT (gfx1031)" in result.cause
    assert verify(project, ROCM, RX_6700, HSA_OVERRIDE_GFX_VERSION="10.3.0").passed


def test_an_abort_in_rocblas_is_explained(project):
    result = verify(project, ROCM, RX_7900, fault=ROCBLAS_ABORTS)
    assert "cuda:0 matrix product ... FAILED" in project.printed
    assert "no code for your RX 7900 XTX" in result.cause


def test_the_kernels_of_another_generation_are_never_run(project):
    result = verify(project, ROCM, RX_6700, HSA_OVERRIDE_GFX_VERSION="11.0.0")
    assert (result.passed, result.next_step) == (False, "Unset HSA_OVERRIDE_GFX_VERSION.")
    assert "cuda:0" not in project.printed


@pytest.mark.parametrize("variables", [{}, {"HSA_OVERRIDE_GFX_VERSION": "11.0.0"}])
def test_graphics_behind_a_card_are_left_out(project, variables):
    result = verify(project, ROCM, RX_7900, RAPHAEL, **variables)
    assert (result.passed, result.device_names) == (True, (RX_7900.name,))
    assert "cuda:1 name" not in project.printed
    assert "cuda:1, which seems to be the processor's built-in graphics, was not tested" in project.printed


def test_graphics_before_a_card_fail_with_the_cards_number(project):
    result = verify(project, ROCM, RAPHAEL, RX_7900)
    assert "the processor's own Radeon Graphics (gfx1036), and your RX 7900 XTX (gfx1100) is cuda:1" in result.cause
    assert result.next_step == "Set HIP_VISIBLE_DEVICES=1."
    assert verify(project, ROCM, RAPHAEL, RX_7900, HIP_VISIBLE_DEVICES="1").passed
    assert verify(project, ROCM, RX_7900, RAPHAEL, HIP_VISIBLE_DEVICES="1,0").next_step == "Set HIP_VISIBLE_DEVICES=0."


def test_graphics_before_a_card_get_no_kernels_of_another_generation(project):
    result = verify(project, ROCM, RAPHAEL, RX_7900, HSA_OVERRIDE_GFX_VERSION="11.0.0")
    assert (result.passed, result.next_step) == (False, "Set HIP_VISIBLE_DEVICES=1.")
    assert "cuda:0 name" not in project.printed


@pytest.mark.parametrize(
    ("version", "gpu", "cause"),
    [
        ("2.9.1+cu128", RX_7900, "is a CUDA build"),
        ("2.9.1+cpu", RX_7900, "is a CPU-only build"),
        (XPU, RX_7900, "is built for XPU"),
        ("2.9.1+cu128", B580, "is a CUDA build"),
        ("2.9.1+cpu", B580, "is a CPU-only build"),
        (ROCM, B580, "is built for ROCm"),
    ],
)
def test_the_wrong_build_fails_without_a_word_of_nvidias_driver(project, version, gpu, cause):
    result = verify(project, version, gpu, STAND_IN_GPUS="")
    assert not result.passed
    assert cause in result.cause and gpu.title in result.cause
    assert "torchready install" in result.next_step
    assert "driver" not in project.printed


@pytest.mark.parametrize(
    ("version", "machine", "variables", "cause"),
    [
        (ROCM, having(RX_7900, denied_devices=("/dev/kfd",)), {}, "has no permission to open /dev/kfd"),
        (ROCM, having(RX_7900), {"HIP_VISIBLE_DEVICES": "-1"}, 'HIP_VISIBLE_DEVICES is "-1"'),
        (XPU, having(B580, missing_libraries=("libze_intel_gpu.so.1",)), {}, "lacks libze_intel_gpu.so.1"),
    ],
)
def test_the_right_build_that_finds_no_gpu(project, version, machine, variables, cause):
    project.add_torch(version)
    assert cause in project.verify(machine, STAND_IN_GPUS="", **variables).cause
    assert "NVIDIA" not in project.printed


def test_an_arc_runs_its_own_kernels(project):
    result = verify(project, XPU, B580)
    assert (result.proves_device, result.device, result.arch_list) == (True, "xpu", ("bmg", "dg2"))
    assert "torch.xpu.is_available() ... ok  True, 1 visible" in project.printed
    assert "xpu:0 reduction ... ok" in project.printed


def test_iris_xe_that_is_listed_as_available_is_called_unsupported(project):
    verify(project, XPU, IRIS_XE)
    assert "PyTorch does not support your Intel Iris Xe Graphics" in project.printed


@pytest.mark.parametrize("version", ["2.9.1+cpu", "2.9.1+cu128"])
@pytest.mark.parametrize("gpu", [IRIS_XE, RAPHAEL])
def test_small_graphics_pass_on_the_cpu(project, version, gpu):
    assert verify(project, version, gpu, STAND_IN_GPUS="").passed
    assert f"on the CPU only. That is right for this machine's {gpu.title}." in project.printed


def test_beside_an_nvidia_card_only_another_card_may_take_its_place(project):
    project.add_torch(ROCM)
    assert project.verify(WITH_GPU._replace(other_gpus=(RX_7900,)), STAND_IN_GPUS=seen(RX_7900)).passed
    assert not project.verify(WITH_GPU._replace(other_gpus=(RAPHAEL,)), STAND_IN_GPUS=seen(RAPHAEL)).passed


def test_zluda_passes_without_cudnn(project):
    result = verify(project, "2.5.1+cu118", RX_7900, fault=ZLUDA, STAND_IN_GPUS="ZLUDA=8.8")
    assert (result.passed, result.device, result.cudnn) == (True, "cuda", None)


def test_under_wsl_it_is_unknown_whether_there_is_a_radeon(project):
    project.add_torch(ROCM)
    assert project.verify(Machine("linux", wsl=True), STAND_IN_GPUS=seen(RX_7900)).device == "rocm"
    assert project.verify(Machine("linux", wsl=True), STAND_IN_GPUS="").passed
    assert "finds no AMD GPU, and under WSL it is not known" in project.printed


@pytest.mark.parametrize(
    ("version", "macos", "cause"),
    [("2.9.1", "13.7.4", "needs macOS 14.0 for the Apple GPU"), ("2.9.1", "15.1", "macOS 15.1 is new enough")],
)
def test_apple_silicon_must_be_used(project, version, macos, cause):
    project.add_torch(version)
    project.arch = "arm64"
    assert cause in project.verify(MAC._replace(os_version=macos)).cause


def test_a_macos_that_is_too_old_for_any_torch_passes_on_the_cpu(project):
    project.add_torch("2.2.2")
    project.arch = "arm64"
    assert project.verify(MAC._replace(os_version="11.7")).device == "cpu"
    assert "PASSED" in project.printed


def test_a_jetson_is_told_of_its_jetpack(project):
    project.add_torch("2.9.1+cpu")
    result = project.verify(Machine("linux", "aarch64", jetson=True, jetpack="6.2"), STAND_IN_GPUS="")
    assert not result.passed
    assert "JetPack" in result.next_step


def run_command(sandbox, project, monkeypatch, requirements, gpu, *, sees):
    sandbox.given(requirements, on=machine_keys("linux", gpu, driver=None, python=None)).environment = project.root
    monkeypatch.setenv("STAND_IN_GPUS", sees)
    return sandbox.run("verify")


@linux_only("a machine file for this system")
@pytest.mark.parametrize(
    ("version", "gpu", "rule"),
    [
        ("2.9.1+cu128", RX_7900, "wrong-accelerator"),
        (ROCM, RX_6700, "gpu-unsupported"),
        ("2.9.1+cpu", B580, "cpu-only-build"),
    ],
)
def test_the_command_gives_the_cause_and_the_plan_of_a_check(sandbox, project, monkeypatch, version, gpu, rule):
    project.add_torch(version)
    outcome = run_command(sandbox, project, monkeypatch, "", gpu.name, sees=seen(gpu) if version == ROCM else "")
    fact, _, advice = outcome.out.partition("\nFAILED: ")[2].strip().partition("\nNext: ")
    assert outcome.code == 1
    assert sandbox.finding(rule)["message"] == f"{fact} {advice}"


@linux_only("a machine file for this system")
def test_directml_is_left_on_its_cpu_build(sandbox, project, monkeypatch):
    project.add_torch("2.4.1+cpu")
    project.add("torch_directml", "0.2.5.dev240914", {})
    outcome = run_command(sandbox, project, monkeypatch, "torch-directml\n", RX_7900.name, sees="")
    assert outcome.code == 0
    assert "on the CPU only. This test does not use torch-directml," in outcome.out


@linux_only("HSA_OVERRIDE_GFX_VERSION")
@pytest.mark.parametrize(("gpu", "is_used"), [(RX_6700, True), (RX_7900, False)])
def test_an_override_in_a_script_is_used_where_it_suits_the_gpu(sandbox, project, monkeypatch, gpu, is_used):
    project.add_torch(ROCM)
    files = {"requirements.txt": "torch\n", "run.sh": "export HSA_OVERRIDE_GFX_VERSION=10.3.0\npython train.py\n"}
    outcome = run_command(sandbox, project, monkeypatch, files, gpu.name, sees=seen(gpu))
    assert outcome.code == 0
    assert ("Using HSA_OVERRIDE_GFX_VERSION=10.3.0" in outcome.out) == is_used
