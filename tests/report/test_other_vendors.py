"""What the commands show on machines with the GPUs of AMD, Intel and Apple, and on a Jetson."""

import re

import pytest

from tests.support.environments import write
from tests.support.error_samples import NOT_COMPILED, SAMPLES
from tests.support.sandbox import INDEX, LINUX, machine
from tests.support.vendor_machines import (
    ARC,
    ARC_ON_LINUX,
    IRIS_XE,
    ORIN,
    RADEON,
    RADEON_ON_WINDOWS,
    RYZEN_GRAPHICS,
    VENTURA,
    WINDOWS_ON_ARM,
    with_gpus,
)
from tests.verify.test_errors import ERRORS
from torchready.matrix.errors import explain_error
from torchready.model.machine import Driver, Machine, OtherGpu

AMD_INDEX = "https://stable.repo.amd.com/rocm/whl-next/"
ROCM = f"-i {INDEX}/rocm6.4\ntorch==2.9.1\n"
XPU = f"-i {INDEX}/xpu\ntorch==2.13.0\n"
NO_DRIVER = "RuntimeError: Found no NVIDIA driver on your system."
NO_KERNELS = "RuntimeError: HIP error: invalid device function"
NO_MPS = "RuntimeError: The MPS backend is supported on MacOS 13.0+."


def shown(sandbox, *arguments) -> str:
    outcome = sandbox.run(*arguments)
    assert outcome.code != 2, outcome.err
    return " ".join(outcome.out.split())


def rows(sandbox) -> dict[str, str]:
    table = sandbox.run("doctor").out.partition("\n\n")[0]
    return {line[:12].strip(): " ".join(line[12:].split()) for line in table.splitlines() if line[0] != " "}


def explained(sandbox, text) -> str:
    return shown(sandbox, "explain", "--error", write(sandbox.root / "error.txt", text))


def test_a_cuda_torch_on_a_radeon_is_the_problem(sandbox):
    found = rows(sandbox.given("torch\n", RADEON, {"torch": "2.8.0+cu128"}))
    assert list(found) == ["GPU", "Driver", "Python", "Environment", "Files", "torch"]
    assert (found["GPU"], found["Driver"]) == ("ok RX 7900 XTX (gfx1100)", "ok amdgpu")
    assert found["torch"] == "problem 2.8.0+cu128; built for NVIDIA GPUs"
    assert shown(sandbox, "doctor").endswith("Next: Run `torchready install`.")


def test_a_wrong_override_marks_its_own_row_and_not_torch(sandbox):
    on = RADEON | {"env": {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}}
    found = rows(sandbox.given(ROCM, on, {"torch": "2.9.1+rocm6.4"}))
    assert found["Variables"] == "problem HSA_OVERRIDE_GFX_VERSION=10.3.0"
    assert found["torch"].startswith("ok") and found["Files"].startswith("ok")


@pytest.mark.parametrize(
    ("on", "torch", "label", "text"),
    [
        (
            RADEON | {"denied_devices": ["/dev/kfd"]},
            "2.9.1+rocm6.4",
            "Access",
            "your user has no permission to open /dev/kfd",
        ),
        (RADEON | {"env": {"HIP_VISIBLE_DEVICES": "-1"}}, "2.9.1+cpu", "GPU", "hidden by HIP_VISIBLE_DEVICES"),
        (with_gpus("linux", "Radeon RX 7900 XTX"), "2.9.1+rocm6.4", "Driver", "unknown AMD's driver is not known"),
        (with_gpus("linux", "Radeon 780M", "Radeon RX 7900 XTX"), "2.9.1+rocm6.4", "GPU", "also Radeon 780M (gfx1103)"),
        (
            with_gpus("linux", "Radeon RX 580"),
            "2.9.1+cpu",
            "GPU",
            "no build of torch supports it, so torch uses the CPU",
        ),
        (IRIS_XE, "2.9.1+xpu", "GPU", "problem Intel Iris Xe Graphics"),
        (ARC, "2.13.0+xpu", "Driver", "ok 32.0.101.8801"),
        (VENTURA, "2.8.0", "macOS", "13.7.4"),
        (ORIN, "2.9.1+cpu", "JetPack", "ok 6.2, with CUDA 12.6"),
    ],
)
def test_a_row_says_what_this_machine_has(sandbox, on, torch, label, text):
    assert rows(sandbox.given({"train.py": "import torch\n"}, on, {"torch": torch}))[label].endswith(text)


@pytest.mark.parametrize("on", [IRIS_XE, RYZEN_GRAPHICS])
def test_small_graphics_are_fine_on_the_cpu(sandbox, on):
    found = rows(sandbox.given("torch\n", on, {"torch": "2.8.0+cu128"}))
    assert found["GPU"].endswith("CPU with such graphics") and "Driver" not in found and "Toolkit" not in found
    assert shown(sandbox, "doctor").endswith("will run on the CPU. Next: Nothing to do.")


@pytest.mark.parametrize("on", [machine("linux", None, other_gpus=["amd"]), RADEON | {"wsl": True}])
def test_a_gpu_that_cannot_be_judged_is_called_unknown(sandbox, on):
    assert rows(sandbox.given("torch\n", on, {"torch": "2.8.0+cu128"}))["GPU"].startswith("unknown")
    assert "Next: To use the GPU" in shown(sandbox, "doctor")


@pytest.mark.parametrize(
    ("installed", "layer"),
    [({"torch": "2.7.1+cu118"}, "ZLUDA"), ({"torch": "2.4.1+cpu", "torch-directml": "0.2.5"}, "torch-directml")],
)
def test_a_layer_is_neither_the_cpu_nor_ready(sandbox, installed, layer):
    sandbox.given({"train.py": "import torch\n"}, RADEON_ON_WINDOWS, installed)
    assert sandbox.check()["status"] == "unknown"
    assert f"through {layer}, which torchready does not check" in shown(sandbox, "doctor")


def test_an_nvidia_card_beside_integrated_graphics_keeps_its_rows(sandbox):
    on = LINUX | {"gpus": [*LINUX["gpus"], {"name": "Intel UHD Graphics 770"}]}
    found = rows(sandbox.given("torch\n", on))
    assert found["GPU"] == "ok RTX 4090 (sm_89)" and "Toolkit" in found


def test_json_has_the_machine(sandbox):
    [gpu] = sandbox.given("torch\n", RADEON).check()["machine"]["gpus"]
    assert gpu == {"vendor": "amd", "name": "AMD Radeon RX 7900 XTX", "architecture": "gfx1100"}
    assert sandbox.check(on=ORIN)["machine"]["jetpack"] == "6.2"
    assert sandbox.check(on=VENTURA)["machine"]["os_version"] == "13.7.4"


@pytest.mark.parametrize(
    ("on", "command"),
    [
        (RADEON, f"torch==VERSION+BUILD --index-url {INDEX}/BUILD"),
        (RADEON_ON_WINDOWS, f'"torch[device-gfx1201]==VERSION+BUILD" --index-url {AMD_INDEX}'),
        (ARC, f"torch==VERSION+BUILD --index-url {INDEX}/BUILD"),
        (ORIN, "torch==VERSION --index-url https://pypi.jetson-ai-lab.io/jp6/cu126/"),
        (WINDOWS_ON_ARM, "torch==VERSION+BUILD --extra-index-url https://pypi.nvidia.com/nvtorch_oot/"),
    ],
)
def test_matrix_show_installs_from_the_index_that_has_everything(sandbox, on, command):
    output = shown(sandbox.given({}, on), "matrix", "show")
    assert f"pip install {command} " in output
    assert " -f " not in output


@pytest.mark.parametrize(
    ("on", "said", "unsaid"),
    [
        (RADEON | {"toolkit": "12.4"}, ["with ROCm", "PYTORCH_ROCM_ARCH=gfx1100", "build_amd.py"], "FORCE_CUDA"),
        (RADEON_ON_WINDOWS, [AMD_INDEX, "do not build for ROCm on Windows"], "git clone"),
        (ARC_ON_LINUX, ["with XPU", "USE_XPU=1", "oneAPI"], "FORCE_CUDA"),
        (ORIN, ["with CUDA 12.6", "TORCH_CUDA_ARCH_LIST=8.7", "nvidia-jetpack"], "driver"),
        (VENTURA, ["with MPS", "needs macOS 14.0 to use the GPU"], "FORCE_CUDA"),
        (WINDOWS_ON_ARM, ["https://pypi.nvidia.com/nvtorch_oot/"], "mkl-static"),
    ],
)
def test_the_build_guide_is_for_this_gpu(sandbox, on, said, unsaid):
    output = shown(sandbox.given("torch\n", on), "doctor", "--build")
    assert [words for words in said if words not in output] == []
    assert unsaid not in output


@pytest.mark.parametrize(
    ("on", "files", "torch", "text", "words"),
    [
        (RADEON, "torch\n", "2.8.0+cu128", NO_DRIVER, "is a CUDA build.*RX 7900 XTX.*ROCm build"),
        (RADEON, ROCM, "2.9.1+rocm6.4", NOT_COMPILED, "ran in another environment"),
        (ARC, XPU, "2.13.0+xpu", NOT_COMPILED, 'install is not the cause.*Next: Use the device "xpu"'),
        (ARC, "torch\n", "2.13.0+cpu", NOT_COMPILED, 'needs the XPU build.*ask for "xpu"'),
        (VENTURA, "torch==2.8.0\n", "2.8.0", NOT_COMPILED, 'Next: Use the device "mps"'),
        (ORIN, "torch==2.9.1\n", "2.9.1+cpu", NOT_COMPILED, "JetPack, 6.2.*Jetson AI Lab"),
        (
            ORIN,
            "torch\n",
            "2.11.0+cu130",
            "NVIDIA driver on your system is too old (found version 12060)",
            "wheel has to change, because",
        ),
        (RADEON_ON_WINDOWS, "torch\n", "2.13.0+rocm10.0.0", NO_KERNELS, "only with the extra device-gfx1201"),
        (RADEON_ON_WINDOWS, "torch\n", "2.13.0+rocm10.0.0", "CUDA error: device kernel image is invalid", "the extra"),
        (with_gpus("linux", "RX 6700 XT"), ROCM, "2.9.1+rocm6.4", NO_KERNELS, r"gfx1031.*GFX_VERSION=10\.3\.0"),
        (with_gpus("linux", "RX 7900 XTX", "Radeon 780M"), ROCM, "2.9.1+rocm6.4", NO_KERNELS, "780M.*HIP_VISIBLE"),
        (RADEON | {"env": {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}}, ROCM, "2.9.1+rocm6.4", NO_KERNELS, "10.3.0.*Unset"),
        (RADEON | {"denied_devices": ["/dev/kfd"]}, ROCM, "2.9.1+rocm6.4", "No CUDA GPUs are available", "/dev/kfd"),
        (IRIS_XE, "torch\n", "2.8.0+cpu", "Torch not compiled with XPU enabled", 'Iris Xe.*device "cpu"'),
        (VENTURA, "torch==2.9.1\n", "2.9.1", NO_MPS, r"on macOS 13\.7\.4.*torch 2\.8\.0"),
        (VENTURA, "torch==2.8.0\n", "2.8.0", NO_MPS, r"13\.7\.4 is new enough"),
        (RADEON_ON_WINDOWS, "torch\n", "2.7.1+cu118", NO_DRIVER, "started without ZLUDA"),
        (RADEON, "torch\n", None, "No matching distribution found for torch==2.9.1+rocm6.4", "index"),
    ],
)
def test_an_error_is_explained_for_this_machine(sandbox, on, files, torch, text, words):
    assert re.search(words, explained(sandbox.given(files, on, {"torch": torch} if torch else None), text))


# No word of NVIDIA's driver or toolkit

NVIDIAS_TOOLS = re.compile(
    r"[^.]{0,60}(NVIDIA('s)? driver|nvidia-smi|nvcc|toolkit|CUDA_HOME|--gpus all|no NVIDIA GPU)[^.]{0,60}",
    re.IGNORECASE,
)
MACHINES = {
    "radeon": RADEON,
    "radeon-windows": RADEON_ON_WINDOWS,
    "radeon-without-driver": with_gpus("linux", {"name": "RX 7900 XTX", "driver": "none"}, container=True),
    "arc": ARC,
    "arc-linux": ARC_ON_LINUX,
    "mac": VENTURA,
}
PROJECTS = {
    "plain": ({"requirements.txt": "torch\ntorchvision\n"}, None),
    "cuda": ({"requirements.txt": f"-i {INDEX}/cu128\ntorch==2.8.0\n"}, {"torch": "2.8.0+cu128"}),
    "rocm": ({"requirements.txt": ROCM}, {"torch": "2.9.1+rocm6.4"}),
    "xpu": ({"requirements.txt": XPU}, {"torch": "2.13.0+xpu"}),
    "add-ons": (
        {"requirements.txt": "torch==2.8.0\nflash-attn\nonnxruntime-gpu\nfaster-whisper\nmamba-ssm\ndeepspeed\n"},
        {"torch": "2.8.0+cpu"},
    ),
    "extension": (
        {
            "requirements.txt": "torch==2.8.0\n",
            "setup.py": "from torch.utils.cpp_extension import CUDAExtension\nCUDAExtension('a', ['a.cu'])\n",
        },
        {"torch": "2.8.0+cu128"},
    ),
}
COMMANDS = ["check", "check --format json", "doctor", "doctor --build", "matrix show", "fix --diff --change-versions"]


@pytest.mark.slow
@pytest.mark.parametrize("project", PROJECTS)
@pytest.mark.parametrize("name", MACHINES)
def test_no_command_speaks_of_nvidias_driver_or_toolkit(sandbox, name, project):
    files, installed = PROJECTS[project]
    sandbox.given(files, MACHINES[name], installed)
    said = {command: shown(sandbox, *command.split()) for command in COMMANDS}
    # It refuses a machine of another system, and that is read too.
    plan = sandbox.run("install", "--dry-run")
    said["install"] = " ".join(f"{plan.out} {plan.err}".split())
    assert {command: match[0] for command, text in said.items() if (match := NVIDIAS_TOOLS.search(text))} == {}


@pytest.mark.parametrize("vendor", ["amd", "intel"])
@pytest.mark.parametrize("system", ["linux", "windows"])
def test_no_explanation_does_either(system, vendor):
    on = Machine(system, driver=Driver("none"), gpus=(), other_gpus=(OtherGpu(vendor, wants_gpu_build=True),))
    for name, text in SAMPLES:
        found = explain_error(ERRORS, text, on, None)
        assert not NVIDIAS_TOOLS.search(f"{found.cause} {found.next_step}"), name


@pytest.mark.parametrize(("on", "torch", "label"), [(ORIN, "2.11.0", "JetPack"), (VENTURA, "2.9.1", "macOS")])
def test_a_fault_of_the_files_leaves_the_system_ok(sandbox, on, torch, label):
    found = rows(sandbox.given(f"torch=={torch}\n", on))
    assert (found[label].split()[0], found["Files"].split()[0]) == ("ok", "problem")
