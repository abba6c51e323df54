"""The table of errors, against text as users paste it."""

import json
import re
from pathlib import Path

import jsonschema
import pytest

from torchready.matrix.errors import explain_error, parse_errors
from torchready.model.environment import Environment, InstalledPackage
from torchready.model.errors import UserError
from torchready.model.machine import Driver, Gpu, Machine, Python

MATRIX = Path(__file__).parents[2] / "shared-matrix"
DATA = json.loads((MATRIX / "errors.json").read_bytes())
ERRORS = parse_errors(DATA)
MACHINE = Machine("windows", "x86_64", Python((3, 12)), Driver("ok", "472.12", (11, 4)), (Gpu("RTX 3090", (8, 6)),))
NOT_COMPILED = "AssertionError: Torch not compiled with CUDA enabled"
FBGEMM = 'OSError: [WinError 126] Das Modul wurde nicht gefunden. Error loading "C:\\v\\torch\\lib\\fbgemm.dll" or one'

SAMPLES = [
    ("no-kernel-image", "RuntimeError: CUDA error: no kernel image is\r\n  available for execution on the device"),
    ("ptx-too-new", "CUDA error: the provided PTX was compiled with an unsupported toolchain."),
    ("driver-too-old", "CUDA initialization: The NVIDIA driver on your system is too old (found version 11040)."),
    ("driver-mismatch", "Error 804: forward compatibility was attempted on non supported HW"),
    ("toolkit-not-found", "OSError: CUDA_HOME environment variable is not set."),
    ("toolkit-version", "Installed CUDA version 11.8 does not match the version torch was compiled with 12.1, unable"),
    ("nvcc-architecture", "nvcc fatal   : Unsupported gpu architecture 'compute_120'"),
    ("host-compiler", "#error -- unsupported GNU version!"),
    ("msvc-not-found", "error: Microsoft Visual C++ 14.0 or greater is required."),
    ("build-isolation", "Getting requirements to build wheel ... error\nModuleNotFoundError: No module named 'torch'"),
    ("triton-missing", "RuntimeError: Cannot find a working triton installation."),
    ("no-nccl", "RuntimeError: Distributed package doesn't have NCCL built in"),
    ("no-libuv", "use_libuv was requested but PyTorch was build without libuv support"),
    ("driver-stub", "Error 34: CUDA driver is a stub library"),
    ("driver-missing", "RuntimeError: Found no NVIDIA driver on your system."),
    ("no-visible-gpu", "RuntimeError: No CUDA GPUs are available"),
    ("cuda-cannot-start", "CUDA unknown error - this may be due to an incorrectly set up environment"),
    ("no-rocm-gpu", "RuntimeError: No HIP GPUs are available"),
    ("not-compiled-with-cuda", "\x1b[0;31mAssertionError\x1b[0m: Torch not \x1b[1mcompiled with CUDA enabled"),
    ("cuda-ipc-windows", "cuda runtime error (801) : operation not supported at ..\\generic/StorageSharing.cpp:247"),
    ("cuda-ipc-windows", "storage._share_cuda_()\nRuntimeError: CUDA error: operation not supported"),
    (
        "missing-main-guard",
        "start a new process before the\n        current process has finished its bootstrapping phase.",
    ),
    ("cuda-after-fork", "RuntimeError: Cannot re-initialize CUDA in forked subprocess."),
    ("fbgemm-needs-libomp", FBGEMM),
    ("dll-missing", FBGEMM.replace("fbgemm", "shm")),
    ("dll-missing", "ImportError: DLL load failed while importing _C: The specified module could not be found."),
    ("dll-initialisation", "OSError: [WinError 1114] A dynamic link library (DLL) initialization routine failed."),
    ("paging-file", "OSError: [WinError 1455] The paging file is too small for this operation to complete."),
    ("nvrtc-not-found", "RuntimeError: error in LoadLibraryA"),
    ("torchvision-mismatch", "RuntimeError: operator torchvision::nms does not exist"),
    ("companion-cuda-mismatch", "Detected that PyTorch and TorchAudio were compiled with different CUDA versions."),
    ("numpy-abi", "Failed to initialize NumPy: _ARRAY_API not found\nRuntimeError: Numpy is not available"),
    ("numpy-unavailable", "RuntimeError: Numpy is not available"),
    ("mkl-2024", "ImportError: /e/torch/lib/libtorch_cpu.so: undefined symbol: iJIT_NotifyEvent"),
    ("setuptools-82", "ModuleNotFoundError: No module named 'pkg_resources'"),
    ("functional-tensor", "ModuleNotFoundError: No module named 'torchvision.transforms.functional_tensor'"),
    ("flash-attn-abi", "flash_attn_2_cuda.cpython-310-x86_64-linux-gnu.so: undefined symbol: _ZN3c104cuda9SetDeviceEi"),
    ("library-shadowed", "libcusparse.so.12: undefined symbol: __nvJitLinkComplete_12_4, version libnvJitLink.so.12"),
    ("companion-abi", "libtorchaudio.so: undefined symbol: _ZN2at4_ops9_pad_enum4callE"),
    ("extension-abi", "_ext.so: undefined symbol: _ZN2at4_ops9_pad_enum4callE"),
    ("cuda-library-missing", "ImportError: libcudnn.so.9: cannot open shared object file: No such file or directory"),
    ("glibc-too-old", "ImportError: /lib64/libm.so.6: version `GLIBC_2.27' not found"),
    ("cudnn-drops-gpu", "cuDNN version 91900 is not compatible with devices with SM < 7.5."),
    ("out-of-memory", "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"),
    ("gpu-busy", "CUDA error: CUDA-capable device(s) is/are busy or unavailable"),
    ("cuda-library-failure", "RuntimeError: cuDNN error: CUDNN_STATUS_NOT_INITIALIZED"),
    ("wrong-package-name", 'Exception: You tried to install "pytorch". The package named for PyTorch is "torch"'),
    ("labelled-build-not-found", "ERROR: No matching distribution found for torch==2.5.1+cu124"),
    (
        "labelled-build-not-found",
        "\u2570\u2500\u25b6 Because there is no version of\n \u2502 torch==2.5.1+rocm6.2 and you",
    ),
    (
        "no-matching-distribution",
        "ERROR: Could not find a version that satisfies the requirement torch (from versions:",
    ),
    ("torch-not-installed", "ModuleNotFoundError: No module named 'torch'"),
    ("torch-half-installed", "ModuleNotFoundError: No module named 'torch._C'"),
    ("duplicate-openmp", "OMP: Error #15: Initializing libiomp5md.dll, but found libiomp5md.dll already initialized."),
    (
        "xformers-mismatch",
        "xFormers can't load C++/CUDA extensions. xFormers was built for:\n PyTorch 2.1.2+cu121 with",
    ),
    ("unsupported-gpu-warning", "CUDA capability sm_120 is not compatible with the current PyTorch installation."),
    ("wrong-result", "wrong result: the matrix product is off by 31.2"),
    ("illegal-instruction", "Illegal instruction (core dumped)"),
    ("native-crash", "Segmentation fault (core dumped)"),
    ("out-of-memory", "UserWarning: Failed to initialize NumPy: _ARRAY_API not found\nCUDA out of memory."),
    ("dll-missing", "from torch._C import *\nImportError: DLL load failed: The specified module could not be found."),
    ("dll-of-another-version", FBGEMM.replace("126", "127").replace("fbgemm", "cudnn_cnn64_9")),
    ("toolkit-version", "mismatches the version that was used to compilePyTorch (%s). Please.', '12.4', '13.0')"),
    ("torchvision-mismatch", "partially initialized module 'torchvision' has no attribute 'extension'"),
    ("nccl-version", "ImportError: /v/torch/lib/libtorch_cuda.so: undefined symbol: ncclCommRegister"),
    ("torchcodec-does-not-load", "RuntimeError: Could not load libtorchcodec. Likely causes:"),
    ("executable-stack", "libtorch_cpu.so: cannot enable executable stack as shared object requires"),
    ("fabric-manager", "Error 802: system not yet initialized"),
    ("device-ordinal", "RuntimeError: CUDA error: invalid device ordinal"),
    ("device-side-assert", "RuntimeError: CUDA error: device-side assert triggered"),
    ("load-without-cuda", "Attempting to deserialize object on a CUDA device but torch.cuda.is_available() is False."),
    ("weights-only", "_pickle.UnpicklingError: Weights only load failed."),
    ("shared-memory", "This might be caused by insufficient shared memory (shm)."),
    ("unpicklable-worker", "multiprocessing/reduction.py\nCan't pickle local object 'main.<locals>.<lambda>'"),
    ("worker-class-not-importable", "AttributeError: Can't get attribute 'Rows' on <module '__mp_main__' from"),
    ("arch-unknown-to-torch", "ValueError: Unknown CUDA arch (8.9) or GPU not supported"),
    ("ninja-missing", "RuntimeError: Ninja is required to load C++ extensions"),
    ("conflicting-pins", "The user requested torch==2.5.1\n torchvision 0.19.0 depends on torch==2.4.0"),
    ("conflicting-pins", "Because torchvision==0.19.0 depends on torch==2.4.0 and you require torch==2.5.1"),
    (
        "wheel-for-another-python",
        "torch-2.1.0+cu121-cp310-cp310-win_amd64.whl is not a supported wheel on this platform",
    ),
    ("linux-only-package", "ERROR: No matching distribution found for triton==2.1.0"),
    ("no-matching-distribution", "Unable to find installation candidates for torch (2.0.1)"),
    ("no-matching-distribution", "Distribution `torch==2.5.1 @ registry+https://example.org` can't be installed"),
    ("torch-hidden-by-a-file", "ModuleNotFoundError: No module named 'torch.nn'; 'torch' is not a package"),
    ("killed", "Python was ended by SIGKILL"),
]


def environment_with(torch: str, cuda: str | None = None) -> Environment:
    packages = {"torch": InstalledPackage("torch", torch.partition("+")[0], torch, cuda)}
    return Environment("/p/.venv", "venv", Python((3, 11)), "/p/.venv/bin/python", (), packages)


def test_the_table_fits_its_schema_and_every_row_has_a_sample():
    jsonschema.validate(DATA, json.loads((MATRIX / "schema/errors.schema.json").read_bytes()))
    assert sorted(error.name for error in ERRORS) == sorted({name for name, _ in SAMPLES})


@pytest.mark.parametrize(("name", "text"), SAMPLES, ids=[name for name, _ in SAMPLES])
def test_each_error_is_explained_with_many_facts_or_none(name, text):
    for machine, environment in [(MACHINE, environment_with("2.5.1+cu124", "12.4")), (Machine("linux"), None)]:
        found = explain_error(ERRORS, f"{text}\n", machine, environment)
        assert found.name == name
        assert not re.search(r"[][{}]|unknown|  | [,.]( |$)", f"{found.cause} {found.next_step}")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "ValueError: shapes do not match",
        "No matching distribution found for torchmetrics==9",
        "No module named 'torchmetrics'",
        "ImportError: DLL load failed while importing cv2",
        "OSError: [WinError 126] The specified module could not be found: 'C:/libs/vips.dll'",
        "import cv2\nImportError: DLL load failed: The specified module could not be found.",
        "No matching distribution found for triton-windows",
        "AttributeError: Can't get attribute 'Net' on <module '__main__'>",
        "CUDA error: an illegal instruction was encountered",
    ],
)
def test_other_errors_are_not_guessed_at(text):
    assert explain_error(ERRORS, text, MACHINE, None) is None


def test_the_machines_facts_are_filled_in():
    found = explain_error(ERRORS, dict(SAMPLES)["driver-too-old"], MACHINE, environment_with("2.5.1+cu124", "12.4"))
    assert found.cause == (
        "The NVIDIA driver 472.12 (CUDA 11.4) is too old for torch 2.5.1+cu124, which is built for CUDA 12.4, "
        "so torch cannot use the GPU."
    )


@pytest.mark.parametrize(
    ("text", "machine", "environment", "advice"),
    [
        (NOT_COMPILED, MACHINE, environment_with("2.5.1+cpu"), "torchready install"),
        (NOT_COMPILED, MACHINE, environment_with("2.5.1+cu124", "12.4"), "with the Python of /p/.venv"),
        (NOT_COMPILED, Machine("macos", gpus=()), None, '"mps"'),
        (NOT_COMPILED, Machine("linux", gpus=()), None, "Choose the device"),
        (FBGEMM, MACHINE, environment_with("2.4.0+cpu"), "2.4.1"),
        (FBGEMM, MACHINE, environment_with("2.5.1+cpu"), "Redistributable"),
        ("Found no NVIDIA driver", Machine("linux", container=True), None, "--gpus all"),
        ("Found no NVIDIA driver", Machine("linux", wsl=True), None, "in Windows"),
        ("No matching distribution found for torch", Machine("windows", python=Python((3, 9), 32)), None, "64-bit"),
        ("No matching distribution found for torch==2.5.1+rocm6.2", Machine("linux"), None, "/whl/rocm6.2/torch/"),
    ],
)
def test_the_next_step_depends_on_the_machine(text, machine, environment, advice):
    assert advice in explain_error(ERRORS, text, machine, environment).next_step


@pytest.mark.parametrize(
    "data", [None, {}, DATA | {"schema": 2}, DATA | {"errors": [DATA["errors"][0] | {"patterns": ["("]}]}]
)
def test_a_damaged_table_is_a_user_error(data):
    with pytest.raises(UserError, match=r"errors\.json"):
        parse_errors(data)
