"""`verify` against a stand-in torch, which can fail in every way that a real one does."""

import io
import os
import subprocess
import sys

import pytest

from tests.support.environments import write, write_environment
from tests.support.pythons import old_python
from tests.support.stand_in_torch import torch_files, torchvision_files
from tests.support.systems import needs_signals
from tests.support.targets import MATRIX
from tests.verify.project import NO_GPU, RTX_4090, WITH_GPU, Project
from torchready.actions._interpreter import child_environ
from torchready.actions.verify import verify
from torchready.actions.verify.process import describe_exit
from torchready.matrix.errors import explain_error, parse_errors
from torchready.model.commands import commands_in
from torchready.model.errors import UserError
from torchready.model.machine import Driver, Gpu, Machine, OtherGpu
from torchready.model.verification import AddOnResult, Verification
from torchready.system.python.environment import read_environment

pytestmark = pytest.mark.slow

ERRORS = parse_errors(MATRIX.data("errors"))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize("python", [None, "3.6", "3.7"])
def test_a_cuda_build_passes_every_step_and_is_remembered(tmp_path, python):
    project = Project(tmp_path, old_python(python) if python else sys.executable)
    project.add_torch()
    project.add("torchvision", "0.20.1+cu124", torchvision_files("0.20.1+cu124"))

    result = project.verify()

    kernels = ("sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90")
    add_ons = (AddOnResult("torchvision", "loads"),)
    assert result == Verification(True, "cuda", (RTX_4090.name,), kernels, "9.1.0", ran_kernels=True, add_ons=add_ons)
    assert project.printed.splitlines()[2:] == [
        "  torch.rand(5, 3) ... ok",
        "  torch.cuda.is_available() ... ok  True, 1 visible",
        "  cuda:0 name ... ok  NVIDIA GeForce RTX 4090 (sm_89)",
        "  cuda:0 elementwise operation ... ok  matches plain Python",
        "  cuda:0 reduction ... ok  matches plain Python",
        "  cuda:0 matrix product ... ok  matches the CPU",
        "  cuda:0 convolution and backward pass ... ok  matches the CPU, cuDNN 9.1.0",
        "  torchvision 0.20.1+cu124 ... ok  imported torchvision; nms works on cuda:0",
        "",
        "PASSED: torch 2.5.1+cu124 computes on NVIDIA GeForce RTX 4090 with CUDA.",
    ]
    assert project.remembered() == result


def test_an_older_cudnn_is_numbered_differently(project):
    project.add_torch("2.1.0+cu121")
    assert project.verify().cudnn == "8.9.2"


def test_a_step_is_shown_before_it_ends(project, tmp_path):
    seen = tmp_path / "seen"
    project.add_torch(fault=f"import os, time\nwhile not os.path.exists({str(seen)!r}): time.sleep(0.01)")

    class Terminal(io.StringIO):
        def flush(self):
            if self.getvalue().endswith("import torch ... "):
                seen.touch()

    assert verify(read_environment(str(project.root)), WITH_GPU, MATRIX, project.environ, Terminal(), 30).passed


def test_every_gpu_is_tested_and_the_one_without_kernels_is_named(project):
    project.add_torch()
    machine = WITH_GPU._replace(gpus=(RTX_4090, Gpu("NVIDIA GeForce RTX 5090", (12, 0))))

    result = project.verify(machine, STAND_IN_GPUS="NVIDIA GeForce RTX 4090=8.9;NVIDIA GeForce RTX 5090=12.0")

    assert "is_available() ... ok  True" in project.printed
    assert "cuda:1 elementwise operation ... FAILED" in project.printed
    assert not result.passed
    assert "no code for the GPU, your NVIDIA GeForce RTX 5090 (sm_120), so" in result.cause
    assert "torchready install" in result.next_step
    assert "sm_90" in result.arch_list
    assert project.remembered(machine) == result


def test_the_libraries_of_the_stand_in_work_on_a_gpu_that_it_has_no_kernels_for(project):
    project.add_torch()
    program = """
import torch
x = torch.rand(2, 2).to("cuda:0")
x.mm(x).cpu(), torch.nn.functional.conv2d(*[torch.rand(1, 1, 2, 2).to("cuda:0")] * 2).cpu()
y = x * x
print("queued")
y.cpu()
"""
    command = [read_environment(str(project.root)).interpreter, "-c", program]
    done = subprocess.run(command, env=project.environ | {"STAND_IN_GPUS": "A=12.0"}, capture_output=True, text=True)
    assert done.stdout == "queued\n"
    assert "no kernel image" in done.stderr


def test_gpus_left_untested_are_counted(project):
    project.add_torch()
    machine = WITH_GPU._replace(gpus=(RTX_4090, RTX_4090))
    assert project.verify(machine, STAND_IN_GPUS="A=8.9;B=8.9", CUDA_VISIBLE_DEVICES="1").device_names == ("B",)
    assert "1 more" in project.printed


@pytest.mark.parametrize(
    ("version", "variables", "cause"),
    [
        ("2.5.1+cpu", {}, "torch 2.5.1+cpu is a CPU-only build"),
        ("2.5.1+rocm6.2", {}, "built for ROCm"),
        ("2.5.1+rocm6.2", {"STAND_IN_GPUS": "AMD Radeon=gfx1100"}, "built for ROCm"),
        ("2.5.1+xpu", {}, "built for XPU"),
        ("2.5.1+cu124", {"CUDA_VISIBLE_DEVICES": ""}, 'CUDA_VISIBLE_DEVICES is ""'),
        ("2.5.1+cu124", {"CUDA_VISIBLE_DEVICES": "-1"}, 'CUDA_VISIBLE_DEVICES is "-1"'),
        ("2.5.1+cu124", {"CUDA_VISIBLE_DEVICES": "0", "STAND_IN_GPUS": ""}, "CUDA finds no GPU"),
    ],
)
def test_an_unused_nvidia_gpu_is_a_failure(project, version, variables, cause):
    project.add_torch(version)
    result = project.verify(**variables)
    assert not result.passed
    assert cause in result.cause
    assert RTX_4090.name in result.cause


def test_a_broken_driver_is_not_taken_for_no_gpu(project):
    project.add_torch()
    driver = Driver("broken", detail="the library is 550 and the module 535", remedy="Restart the machine.")
    result = project.verify(Machine("linux", driver=driver), STAND_IN_GPUS="")
    assert "the library is 550" in result.cause
    assert result.next_step == driver.remedy


@pytest.mark.parametrize(
    ("version", "machine", "fault", "device", "verdict"),
    [
        ("2.5.1+cpu", NO_GPU, "", "cpu", "on the CPU only. This machine has no NVIDIA GPU."),
        ("2.5.1+cu124", Machine("linux"), "", "cpu", "NVIDIA GPU is not known"),
        (
            "2.5.1+cpu",
            NO_GPU._replace(other_gpus=(OtherGpu("intel"),)),
            "",
            "cpu",
            "does not use this machine's Intel GPU",
        ),
        ("2.5.1", Machine("macos", gpus=()), "", "cpu", "cannot use this Mac's GPU (MPS)"),
        ("2.5.1", Machine("macos", gpus=()), "backends.mps.is_available = lambda: True", "mps", "Apple GPU with MPS"),
    ],
)
def test_other_devices_pass_as_what_they_are(project, version, machine, fault, device, verdict):
    project.add_torch(version, fault)
    result = project.verify(machine, STAND_IN_GPUS="")
    assert (result.passed, result.device, result.cudnn) == (True, device, None)
    assert verdict in project.printed


OLD_DRIVER = """
def _init(): raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040).")
cuda.is_available, cuda.init = (lambda: False), _init
"""
WRONG_PRODUCT = """
_mm = Tensor.mm
Tensor.mm = lambda a, b: _mm(a, b) if a.device == "cpu" else Tensor([{}] * 1024, (32, 32))
"""
WRONG_ON_GPU = """
def _wrong(a, *others, _right=Tensor.{0}):
    result = _right(a, *others)
    return result if a.device == "cpu" else Tensor([0.0] * len(result.values), result.shape)
Tensor.{0} = _wrong
"""
NO_BACKWARD = """
def _conv(images, weights):
    output = conv2d(images, weights)
    if images.device != "cpu":
        backward = output.backward
        output.backward = lambda gradient: backward(zeros(*gradient.shape))
    return output
nn.functional.conv2d = _conv
"""
OTHER_CUDNN = """
def _version(): raise RuntimeError("cuDNN version incompatibility: PyTorch was compiled  against (9, 1, 0)")
backends.cudnn.version = _version
"""
SIGNAL = "import os, signal\nTensor.mm = lambda *_: os.kill(os.getpid(), signal.{})"


@pytest.mark.parametrize(
    ("fault", "step", "cause"),
    [
        ("raise OSError('[WinError 1114] Error loading \"c10.dll\"')", "import torch", "msvcp140.dll"),
        ("raise ValueError('\\u4e2d \\u2713\\nmore')", "import torch", "does not know: ValueError: \u4e2d \u2713."),
        ("raise SystemExit(0)", "import torch", "SystemExit"),
        ("import os; os._exit(0)", "import torch", "ended early, with exit status 0"),
        ("rand = lambda *shape: zeros(3, 5)", "torch.rand(5, 3)", "wrong result"),
        (OLD_DRIVER, "torch.cuda.is_available()", "driver 550.54.14 (CUDA 12.4) is too old"),
        (WRONG_PRODUCT.format("0.0"), "cuda:0 matrix product", "wrong result"),
        (WRONG_PRODUCT.format("float('nan')"), "cuda:0 matrix product", "wrong result"),
        (WRONG_ON_GPU.format("__mul__"), "cuda:0 elementwise operation", "wrong result"),
        (WRONG_ON_GPU.format("sum"), "cuda:0 reduction", "wrong result"),
        (NO_BACKWARD, "cuda:0 convolution and backward pass", "wrong result"),
        (OTHER_CUDNN, "cuda:0 convolution and backward pass", "library of another version"),
        ("import os; os.write(2, b'OMP: Error #15 \\xff'); os.abort()", "import torch", "OpenMP"),
        pytest.param(
            SIGNAL.format("SIGSEGV"), "cuda:0 matrix product", "crashed in compiled code", marks=needs_signals
        ),
        pytest.param(SIGNAL.format("SIGILL"), "cuda:0 matrix product", "instruction", marks=needs_signals),
        pytest.param(SIGNAL.format("SIGKILL"), "cuda:0 matrix product", "memory ran out", marks=needs_signals),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_failure_names_its_step_cause_and_next_step(project, fault, step, cause):
    project.add_torch(fault=fault)
    result = project.verify()
    assert not result.passed
    assert f"  {step} ... FAILED" in project.printed
    assert cause in result.cause
    assert "\n" not in result.cause
    assert project.printed.splitlines()[-1].startswith(f"FAILED: {result.cause[:40]}")
    assert result.next_step and "verify" not in commands_in(result.next_step)


def test_windows_crashes_are_known_to_the_table():
    names = [explain_error(ERRORS, describe_exit(code), NO_GPU, None).name for code in (0xC0000005, 0xC000001D)]
    assert names == ["native-crash", "illegal-instruction"]


@needs_signals
def test_a_hang_is_stopped(project, tmp_path):
    record = f"open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid()))"
    project.add_torch(fault=f"import os, time\n{record}\ncuda.is_available = lambda: time.sleep(600)")
    result = project.verify(timeout=3)
    assert "hung at `torch.cuda.is_available()`" in result.cause
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_a_mismatched_torchvision_fails(project):
    project.add_torch()
    project.add("torchvision", "0.20.1+cpu", torchvision_files("0.20.1+cpu"))
    result = project.verify()
    assert (result.passed, [add_on.name for add_on in result.failed_add_ons]) == (True, ["torchvision"])
    assert "operator torchvision::nms does not exist" in project.printed
    assert "torchready install" in result.first_step


def test_numpy_2_under_an_old_torch_fails(project):
    project.add_torch(
        "2.2.2+cu121", "def _numpy(_): raise RuntimeError('Numpy is not available')\nTensor.numpy = _numpy"
    )
    project.add("numpy", "2.1.0", {"numpy/__init__.py": "__version__ = '2.1.0'"})
    result = project.verify()
    assert "NumPy 2.1.0" in result.cause
    assert "numpy<2" in result.next_step


def test_an_earlier_warning_is_not_blamed(project):
    project.add_torch(fault="print('Failed to initialize NumPy: _ARRAY_API not found')\nTensor.mm = None")
    assert "does not know: TypeError" in project.verify().cause


def test_what_torch_prints_is_not_taken_for_a_result(project):
    project.add_torch(fault="print('{\"done\": true}')\nraise ImportError('gone')")
    assert not project.verify().passed


@pytest.mark.parametrize("shadow", ["torch.py", "torch/__init__.py", "json.py"])
def test_the_current_folder_is_not_imported_from(project, tmp_path, monkeypatch, shadow):
    project.add_torch()
    write(tmp_path / "code" / shadow, "raise ImportError('the project ran')")
    monkeypatch.chdir(tmp_path / "code")
    assert project.verify(PYTHONPATH=os.pathsep.join([".", "", str(tmp_path / "code")])).passed


def test_a_torch_from_pythonpath_is_tested_but_not_remembered(project, tmp_path):
    project.add_torch("2.5.1+cpu")
    for path, text in torch_files("2.6.0+cu126").items():
        write(tmp_path / "modules" / path, text)
    assert project.verify(PYTHONPATH=str(tmp_path / "modules")).passed
    assert project.remembered() is None


def test_without_torch_it_says_to_install(project):
    result = project.verify()
    assert (result.passed, result.device, result.next_step) == (False, None, "Run `torchready install`.")


def test_a_cache_that_cannot_be_written_does_not_change_the_verdict(project, tmp_path):
    project.add_torch()
    write(tmp_path / "cache", "a file")
    assert project.verify().passed
    assert "could not be saved" in project.printed


def test_a_python_that_cannot_start_is_a_user_error(tmp_path):
    environment = read_environment(str(write_environment(tmp_path / "venv")))
    for broken in (environment, environment._replace(interpreter=None)):
        with pytest.raises(UserError, match="venv"):
            verify(broken, NO_GPU, MATRIX, os.environ, io.StringIO())


def test_conda_on_windows_gets_its_dll_folders(tmp_path):
    conda = read_environment(str(write_environment(tmp_path / "env", kind="conda")))._replace(root="C:/envs/ml")
    folders = child_environ(conda, {"PATH": "C:\\Windows"}, windows=True)["PATH"].split(";")
    assert "C:\\envs\\ml\\Library\\bin" in folders
    assert folders[-1] == "C:\\Windows"
