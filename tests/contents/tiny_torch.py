"""The files of a tiny torch for Linux and of add-ons for it, which the real loader can load."""

import subprocess
import sys

from tests.support.libraries import shared_object
from tests.support.load_cases import CPU_VERSION_FILE, VERSION_FILE

CHECK_FAIL = "_ZN3c106detail14torchCheckFailEPKcS2_jRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
EMPTY = "_ZN2at4_ops5empty4callEv"
GONE = "_ZN2at4_ops4gone4callEv"
STABLE = "aoti_torch_get_dim"
CUDART, OLD_CUDART, CUDNN, NCCL = "libcudart.so.42", "libcudart.so.41", "libcudnn.so.42", "libnccl.so.42"
MODULE = "torch/_C.cpython-312-x86_64-linux-gnu.so"
TORCH_RPATH = "$ORIGIN:$ORIGIN/lib:$ORIGIN/../../nvidia/cu42/lib:$ORIGIN/../../nvidia/nccl/lib"
OPEN_ALL = "import ctypes, sys; [ctypes.CDLL(path) for path in sys.argv[1:]]"


def cpu_torch():
    files = {
        "torch/__init__.py": "",
        "torch/version.py": CPU_VERSION_FILE,
        "torch/lib/libc10.so": shared_object("libc10.so", exports=[CHECK_FAIL]),
        "torch/lib/libtorch_cpu.so": shared_object(
            "libtorch_cpu.so", exports=[EMPTY, STABLE], needs=["libc10.so"], rpath=TORCH_RPATH
        ),
        MODULE: shared_object(needs=["libtorch_cpu.so"], rpath=TORCH_RPATH),
    }
    return {"torch": files}


def cuda_torch():
    needs = [CUDART, CUDNN, NCCL]
    files = cpu_torch()["torch"] | {
        "torch/version.py": VERSION_FILE,
        "torch/lib/libtorch_cuda.so": shared_object(
            "libtorch_cuda.so", needs=needs, imports=["ncclCommResume"], rpath=TORCH_RPATH
        ),
        MODULE: shared_object(needs=["libtorch_cpu.so", "libtorch_cuda.so"], rpath=TORCH_RPATH),
    }
    return {
        "torch": files,
        "nvidia-cuda-runtime": {
            f"nvidia/cu42/lib/{CUDART}": shared_object(CUDART, exports=["cudaMalloc"], version=CUDART)
        },
        "nvidia-cudnn": {f"nvidia/cu42/lib/{CUDNN}": shared_object(CUDNN)},
        "nvidia-nccl": {f"nvidia/nccl/lib/{NCCL}": shared_object(NCCL, exports=["ncclCommResume"])},
    }


def ops(*imports, needs=(), **options):
    return shared_object(imports=imports, needs=["libtorch_cpu.so", *needs], **options)


def runtime(*needs):
    return shared_object(needs=needs)


def beside(torch, files, **others):
    return torch() | {"addon": {f"addon/{path}": content for path, content in files.items()}} | others


def really_loads(site, *paths, environ=None):
    command = [sys.executable, "-I", "-S", "-c", OPEN_ALL, *(str(site / path) for path in (MODULE, *paths))]
    return subprocess.run(command, env=environ or {}, capture_output=True).returncode == 0
