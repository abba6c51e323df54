"""Packages for CUDA alone, and the rules on CUDA's toolkit and libraries, on AMD's and Intel's GPUs."""

import pytest

from tests.support.environments import write
from tests.support.sandbox import INDEX, LINUX, MAC, machine
from tests.support.targets import MATRIX, target
from torchready.checker.project import check_project
from torchready.model.contents import CompiledPackage, Contents, LoadFailure
from torchready.model.environment import Environment, InstalledPackage
from torchready.model.machine import Driver, OtherGpu
from torchready.project.project import load_project
from torchready.project.reading import ReaderContext
from torchready.project.settings import Settings
from torchready.resolve.context import CheckContext
from torchready.system.fs import Disk

pytestmark = pytest.mark.usefixtures("warm_matrix")

MISMATCH = "extension-mismatch"
RADEON, RADEON_ON_WINDOWS = machine("linux", "RX 7900 XTX", None), machine("windows", "RX 9070 XT", None)
ARC, ARC_ON_WINDOWS = machine("linux", "Arc B580", None), machine("windows", "Arc B580", None)
ROCM = f"--extra-index-url {INDEX}/rocm6.4\ntorch==2.8.0+rocm6.4\n"
XPU = f"--extra-index-url {INDEX}/xpu\ntorch==2.8.0+xpu\n"
AMDS = "--extra-index-url https://stable.repo.amd.com/rocm/whl-next/\ntorch[device-gfx1201]==2.13.0+rocm10.0.0\n"
FLASH = "https://github.com/Dao-AILab/flash-attention"
FLASH_WHEEL = f"{FLASH}/releases/download/v2.8.3/flash_attn-2.8.3+cu12torch2.8cxx11abiTRUE-cp312-cp312-linux_x86_64.whl"


@pytest.mark.parametrize(
    ("on", "files", "advice"),
    [
        (RADEON, f"{ROCM}cupy-cuda12x", "cupy-rocm"),
        (RADEON, f"{ROCM}onnxruntime-gpu", "onnxruntime-migraphx"),
        (RADEON, f"{ROCM}bitsandbytes==0.45.0", "bitsandbytes>=0.49"),
        (RADEON, f"{ROCM}tensorrt", "Leave it out"),
        (RADEON, f"{ROCM}spconv-cu120", "Leave it out"),
        (RADEON, f"{ROCM}sageattention==2.2.0", "sageattention<2"),
        (RADEON, f"{ROCM}flash-attn==2.5.8", "2.6.2 or newer"),
        (RADEON, f"{ROCM}flash-attn @ {FLASH_WHEEL}", "from source"),
        (RADEON, f"{ROCM}-f https://data.pyg.org/whl/torch-2.8.0+cu128.html\ntorch-scatter", "from source"),
        (RADEON_ON_WINDOWS, f"{AMDS}onnxruntime-gpu", "onnxruntime-directml"),
        (RADEON_ON_WINDOWS, f"{AMDS}bitsandbytes==0.49.2", "bitsandbytes>=0.50"),
        (ARC, f"{XPU}flash-attn", "scaled_dot_product_attention"),
        (ARC, f"{XPU}xformers", "scaled_dot_product_attention"),
        (ARC, f"{XPU}triton==3.4.0", "torch installs the right triton"),
        (ARC_ON_WINDOWS, f"{XPU}triton-windows", "torch installs the right triton"),
    ],
)
def test_a_package_for_cuda_only_is_one_warning_on_its_line(sandbox, on, files, advice):
    [finding] = [one for one in sandbox.given(files, on).check()["findings"] if one["severity"] != "info"]
    assert (finding["rule"], finding["severity"]) == (MISMATCH, "warning")
    assert "for CUDA only" in finding["message"]
    assert advice in finding["message"]
    # Only that line may change.
    assert sandbox.fix("--change-versions").text().startswith(files.rpartition("\n")[0])


@pytest.mark.parametrize(
    ("on", "files"),
    [
        (RADEON, f"{ROCM}bitsandbytes\nsageattention\nxformers\ndeepspeed\nonnxruntime\ntriton==3.4.0"),
        (RADEON, f"{ROCM}faster-whisper\nnvidia-cudnn-cu12==9.10.2.21\nnvidia-cublas-cu12"),
        (RADEON, f"{ROCM}--extra-index-url https://wheels.vllm.ai/rocm/\nvllm"),
        (RADEON, {"requirements.txt": ROCM, "README.md": f"```\npip install --no-build-isolation git+{FLASH}\n```"}),
        (RADEON_ON_WINDOWS, f"{AMDS}bitsandbytes\ntriton-windows==3.7.*"),
        (ARC, f"{XPU}bitsandbytes"),
        (LINUX | {"other_gpus": ["amd"]}, "torch==2.8.0\ncupy-cuda12x\nxformers"),
        (machine("linux", "Intel Iris Xe Graphics", None), "torch==2.8.0\ncupy-cuda12x\nxformers"),
    ],
)
def test_what_supports_the_gpu_or_only_idles_fails_no_check(sandbox, on, files):
    assert sandbox.given(files, on | {"toolkit": "none"}).faults() == set()


def test_such_a_package_neither_hides_a_wrong_torch_nor_keeps_it(sandbox):
    sandbox.given({"requirements.txt": "torch==2.8.0\ncupy-cuda12x\nflash-attn\n", "run.py": "import cupy\n"}, ARC)
    assert sandbox.faults() == {"wrong-accelerator", MISMATCH}
    assert sandbox.fix().predicted()["torch"] == "2.8.0+xpu"
    assert sandbox.faults() == {MISMATCH}


def test_a_build_for_rocm_is_advised_with_no_word_of_cuda(sandbox):
    [finding] = sandbox.given(f"{ROCM}flash-attn\n", RADEON | {"toolkit": "none"}).check()["findings"]
    assert finding["rule"] == "extension-needs-wheel"
    assert "--no-build-isolation" in finding["message"]
    assert not any(word in finding["message"] for word in ("CUDA", "Unofficial", "nvcc"))


def test_no_toolkit_is_asked_for_beside_a_cuda_torch_that_has_to_go(sandbox):
    files = {
        "requirements.txt": "torch==2.8.0\n",
        "ops.py": 'from torch.utils.cpp_extension import load\n\nload("a", ["a.cu"])\n',
    }
    assert "toolkit-missing" in sandbox.given(files, LINUX | {"toolkit": "none"}).findings()
    assert sandbox.findings(on=RADEON | {"toolkit": "none"}) == {"wrong-accelerator": "warning"}


@pytest.mark.parametrize(
    ("jetpack", "python", "files", "is_named"),
    [
        ("6.2", "3.10.12", "torch==2.8.0", True),
        ("6.2", "3.10.12", "--index-url https://pypi.jetson-ai-lab.io/jp6/cu126\ntorch==2.8.0", False),
        ("7.2", "3.12.3", f"--extra-index-url {INDEX}/cu130\ntorch==2.11.0+cu130", False),
    ],
)
def test_pypis_bitsandbytes_is_not_for_an_older_jetpack(sandbox, jetpack, python, files, is_named):
    sandbox.given(f"{files}\nbitsandbytes\n", machine("linux", "Orin", None, python, arch="aarch64", jetpack=jetpack))
    assert (MISMATCH in sandbox.faults()) is is_named


def test_installed_packages_are_judged_by_their_names_and_labels(sandbox):
    installed = {"torch": "2.8.0+rocm6.4", "flash-attn": "2.8.3", "vllm": "0.11.0+rocm641", "bitsandbytes": "0.49.2"}
    installed |= {"cupy-cuda12x": "13.6.0", "torch-scatter": "2.1.2+pt28cu128", "nvidia-cudnn-cu12": "9.10.2.21"}
    findings = sandbox.given({"train.py": "import torch\n"}, RADEON, installed).check()["findings"]
    named = [finding["message"].split()[2] for finding in findings if finding["rule"] == MISMATCH]
    assert sorted(named) == ["cupy-cuda12x", "torch-scatter"]


@pytest.mark.parametrize(
    ("name", "version", "library", "links_torch", "severity"),
    [
        ("flash-attn", "2.8.3", "libc10_cuda.so", True, "error"),
        ("own-ops", "1.0", "libcudart.so.12", True, "error"),
        ("onnxruntime-gpu", "1.22.0", "libcudnn.so.9", False, "warning"),
        ("bitsandbytes", "0.49.2", "libcudart.so.12", False, None),
    ],
)
def test_binaries_that_need_cuda_get_no_advice_to_install_it(tmp_path, name, version, library, links_torch, severity):
    packages = {name: InstalledPackage(name, version), "torch": InstalledPackage("torch", "2.8.0+rocm6.4")}
    add_on = CompiledPackage(name, "fails", LoadFailure("_C.so", missing_libraries=(library,)), links_torch=links_torch)
    contents = Contents(torch=CompiledPackage("torch", "loads"), add_ons=(add_on,))
    environment = Environment("/env", "venv", None, None, (), packages, contents=contents)
    radeon = target(driver=Driver("none"), other_gpus=(OtherGpu("amd", "Radeon RX 7900 XTX"),))
    path = write(tmp_path / "requirements.txt", f"{ROCM}{name}\n").as_posix()
    project = load_project(ReaderContext(tmp_path.as_posix(), Disk(), MATRIX), Settings(), [path])
    found = check_project(project, CheckContext(MATRIX, radeon).with_environment(environment)).state.installed
    assert [(one.rule, one.severity, one.data.repair) for one in found] == (
        [(MISMATCH, severity, None)] if severity else []
    )
    assert all("for CUDA only" in one.fact for one in found)


@pytest.mark.parametrize("line", ["xformers", "xformers>=0.0.20", "xformers==0.0.28.post3"])
def test_an_xformers_that_a_mac_would_have_to_compile_is_left_to_the_other_systems(sandbox, line):
    sandbox.given(f"torch==2.5.1\n{line}\n", MAC)
    assert sandbox.findings() == {"platform-unsupported-package": "warning"}
    assert sandbox.fix().text() == f'torch==2.5.1\n{line}; sys_platform == "linux" or sys_platform == "win32"\n'
    assert sandbox.findings() == {}


def test_the_xformers_that_is_pure_python_installs_on_a_mac(sandbox):
    assert sandbox.given("torch==2.12.0\nxformers\n", MAC).findings() == {}
