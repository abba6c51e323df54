"""`explain --error` on the kinds of errors of AMD's, Intel's and Apple's GPUs and of a Jetson."""

import pytest

from tests.support.environments import write
from tests.support.sandbox import LINUX
from tests.support.vendor_machines import ARC, ARC_ON_LINUX, ORIN, RADEON, RADEON_ON_WINDOWS, VENTURA

MISSING = "ImportError: {}: cannot open shared object file: No such file or directory"
NOT_FOUND = "ERROR: No matching distribution found for {}"
NO_DLL = 'OSError: [WinError 126] Not found. Error loading "C:/v/torch/lib/{}" or one of its dependencies.'
KFD = "Unable to open /dev/kfd read-write: {}"
NO_HEADER = "/tmp/comgr-1/input/a.cpp:3:10: fatal error: '{}' file not found"
NO_GPU = "RuntimeError: Torch is not able to use GPU"


@pytest.fixture
def explain(sandbox, tmp_path):
    def run(machine, text, installed=None):
        sandbox.given({}, machine, installed)
        outcome = sandbox.run("explain", "--error", str(write(tmp_path / "error.txt", text)))
        return " ".join(outcome.out.split())

    return run


@pytest.mark.parametrize(
    ("machine", "libraries", "words"),
    [
        (RADEON, "librocsolver.so.0 libhipfft.so libamd_comgr.so.3 librocm_smi64.so.7", "is built for ROCm, and does"),
        (ARC_ON_LINUX, "libsycl.so.8 libmkl_sycl_blas.so.5 libpti_view.so.0.10", "Intel's oneAPI runtime"),
        (ARC_ON_LINUX, "libze_loader.so.1 libigc.so.2", "Intel's compute driver"),
        (ORIN, "libnvos.so libnvdla_runtime.so libnvbufsurface.so.1.0.0", "Jetson's own system software"),
        (ORIN, "libnvinfer.so.8 libcublas.so.11", "another JetPack"),
        (LINUX, "librocsolver.so.0 libsycl.so.8", "so it cannot use your"),
        (RADEON, "librocksdb.so.6 libhippo.so.1", "the system cannot find it"),
    ],
)
def test_a_missing_library_is_known_by_its_family(explain, machine, libraries, words):
    for library in libraries.split():
        assert words in explain(machine, MISSING.format(library)), library


@pytest.mark.parametrize(
    ("machine", "text", "words"),
    [
        (RADEON, KFD.format("Permission denied"), "usermod -aG render"),
        (RADEON, KFD.format("No such file or directory"), "modprobe amdgpu"),
        (RADEON, KFD.format("Cannot allocate memory"), "not permissions or memory"),
        (RADEON | {"wsl": True}, "ROCk module is NOT loaded", "WSL has no amdgpu driver"),
        (RADEON, "ImportError: /v/libtorch_hip.so: undefined symbol: hipNewCall", "of different versions"),
        (RADEON, NO_HEADER.format("utility"), "libstdc++"),
        (RADEON_ON_WINDOWS, NO_HEADER.format("utility"), "Build Tools"),
        (RADEON, NO_HEADER.format("hip/hip_fp16.h"), "ROCm's development files"),
        (RADEON_ON_WINDOWS, NO_DLL.format("rocblas.dll"), "rocm packages"),
        (RADEON_ON_WINDOWS, NO_DLL.format("cublas64_12.dll"), "get the ROCm build"),
        (RADEON, NOT_FOUND.format("torch==2.5.1+cu124"), "Remove `+cu124`"),
        (ARC, NO_DLL.format("sycl8.dll"), "oneAPI runtime"),
        (ARC_ON_LINUX, "ImportError: /v/libtorch_xpu.so: undefined symbol: _ZN4sycl3_V15queueC1Ev", "setvars.sh"),
        (ARC_ON_LINUX, "Native API returns: 37 (UR_RESULT_ERROR_UNINITIALIZED)", "compute driver"),
        (ARC_ON_LINUX, "Native API failed: PI_ERROR_OUT_OF_RESOURCES", "smaller batch"),
        (ARC_ON_LINUX, NOT_FOUND.format("torch==2.3.1+cxx11.abi"), "Intel's own index"),
        (ARC_ON_LINUX, NOT_FOUND.format("intel-sycl-rt==2025.1.1"), "so that PyPI is asked too"),
        (VENTURA, "Library not loaded: /opt/homebrew/lib/libomp.dylib", "brew install libomp"),
        (
            VENTURA,
            "Symbol not found: _new Referenced from: /v/a.so Expected in: /usr/lib/libc++.1.dylib",
            "newer macOS",
        ),
        (VENTURA, f"(from versions: 2.2.1, 2.2.2)\n{NOT_FOUND.format('torch>=2.4')}", "Rosetta"),
        (VENTURA, f"(from versions: 2.2.1, 2.2.2)\n{NOT_FOUND.format('torch==1.9.0')}", "installer found no wheel of"),
        (VENTURA, "MPS does not support this op. Support has been added in macOS 14.2", "only from macOS 14.2"),
        (VENTURA, "dlopen(/v/a.so, 6): Symbol not found: _aoti_torch_new", "another version of torch"),
        (RADEON, "AssertionError: this kernel requires gfx942, got gfx1100", "no code for this AMD GPU (gfx1100)"),
        (ORIN, "NvRmMemInitNvmap failed with Permission denied", "usermod -aG video"),
        (ORIN, "ImportError: libc.so.6: version `GLIBC_2.38' not found", "later JetPack"),
        (ORIN, "version `GLIBC_2.34' not found (required by /usr/lib/aarch64-linux-gnu/tegra/a.so)", "host's JetPack"),
        (ORIN, "Illegal instruction (core dumped)", "OPENBLAS_CORETYPE"),
        (ORIN, NOT_FOUND.format("torch==2.5.1+cu124"), "needs a build for its JetPack"),
    ],
)
def test_the_answer_depends_on_the_words_and_the_machine(explain, machine, text, words):
    assert words in explain(machine, text)


@pytest.mark.parametrize(
    ("machine", "words"), [(RADEON, "ROCm build"), (ARC, '"xpu"'), (VENTURA, '"mps"'), (ORIN, "JetPack")]
)
def test_a_program_without_a_gpu_is_told_of_this_vendors(explain, machine, words):
    answer = explain(machine, NO_GPU)
    assert words in answer
    assert "driver" not in answer


def test_a_rocm_add_on_beside_a_cuda_torch_does_not_leave_rocm(explain):
    answer = explain(RADEON, MISSING.format("libc10_hip.so"), {"torch": "2.8.0+cu128"})
    assert "is a ROCm build, and torch 2.8.0+cu128 is a CUDA build" in answer
    assert "rocm" in answer.rpartition("Next: ")[2].lower()


def test_a_macs_library_is_not_explained_with_another_systems_facts(explain):
    assert "This error comes from macOS" in explain(RADEON, "Library not loaded: @rpath/libomp.dylib")


@pytest.mark.parametrize(
    ("machine", "text"),
    [
        (RADEON, "Using gfx1100 with MIOpen\nRuntimeError: shape '[2, 3]' is invalid for input of size 5"),
        (RADEON, "FileNotFoundError: [Errno 2] No such file or directory: 'data/rocm.csv'"),
        (ARC_ON_LINUX, "RuntimeError: Expected all tensors to be on the same device, but found xpu:0 and cpu!"),
        (VENTURA, "RuntimeError: Input type (MPSFloatType) and weight type (torch.FloatTensor) should be the same"),
        (ORIN, "JetPack 6.2, NvMMLiteOpen : Block : BlockType = 261\nIndexError: list index out of range"),
    ],
)
def test_a_fault_of_the_code_is_not_blamed_on_the_set_up(explain, machine, text):
    assert "does not know this error" in explain(machine, text)
