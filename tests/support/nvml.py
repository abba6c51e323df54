"""A stand-in for NVIDIA's NVML library, which the real nvidia-ml-py loads in place of a driver."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import pytest

from tests.support.tools import program
from torchready.model.machine import Gpu
from torchready.model.numbers import dotted

SOURCE = Path(__file__).with_name("nvml.c")

RTX_4090 = Gpu("NVIDIA GeForce RTX 4090", (8, 9), "GPU-4090aaaa-0000-0000-0000-000000000000", 24564)
RTX_5090 = Gpu("NVIDIA GeForce RTX 5090", (12, 0), "GPU-5090bbbb-0000-0000-0000-000000000000", 32607)
H100_MIG = Gpu("NVIDIA H100 80GB HBM3", (9, 0), "GPU-0100cccc-0000-0000-0000-000000000000", 81559, mig=True)

NOT_SUPPORTED = 3
NO_PERMISSION = 4
DRIVER_NOT_LOADED = 9
LIBRARY_NOT_FOUND = 12
FUNCTION_NOT_FOUND = 13
GPU_IS_LOST = 15
BLOCKED = 17
VERSION_MISMATCH = 18
UNKNOWN_ERROR = 999


def build(folder: Path, *, windows: bool = False) -> Path:
    """Compile the library into `folder`. The Windows one needs mingw, and belongs in %WINDIR%/System32."""
    library = folder / ("nvml.dll" if windows else "libnvidia-ml.so.1")
    compiler = [program("x86_64-w64-mingw32-gcc")] if windows else [program("gcc"), "-fPIC"]
    subprocess.run([*compiler, "-shared", "-Wall", "-o", str(library), str(SOURCE)], check=True)
    return library


@cache
def library_folder() -> Path:
    """Build the Linux library, once for each process. Skip the test where that cannot be done."""
    if sys.platform != "linux":
        pytest.skip("only on Linux: the stand-in for NVIDIA's driver")
    folder = Path(tempfile.mkdtemp(prefix="stand-in-nvml-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return build(folder).parent


def stand_in(*arguments, **options) -> dict[str, str]:
    """Return the variables with which a process on Linux finds the driver that `driver_variables` describes."""
    folders = filter(None, (str(library_folder()), os.environ.get("LD_LIBRARY_PATH")))
    return driver_variables(*arguments, **options) | {"LD_LIBRARY_PATH": os.pathsep.join(folders)}


def driver_variables(
    driver: str | None = "570.86.15",
    gpus: Sequence[Gpu] = (RTX_4090,),
    *,
    cuda: tuple[int, int] | None = None,
    faults: Mapping[str, int | str] | None = None,
    noise: str | None = None,
    log: Path | None = None,
) -> dict[str, str]:
    """Return the variables that make the library report this driver and these GPUs.

    A value that is None is "not supported". `faults` maps a call to an error code, "hang" or "crash". The calls are
    init, shutdown, driver, cuda, cuda_v2, count, handle, name, uuid, capability, memory and mig; "handle_1" is the
    second GPU's alone. On starting, the library prints `noise` and adds its process's id to the file `log`.
    """
    settings: dict[str, object] = {
        "driver": driver,
        "cuda": cuda[0] * 1000 + cuda[1] * 10 if cuda else None,
        "count": len(gpus),
        "noise": noise,
        "log": log,
    }
    for index, gpu in enumerate(gpus):
        settings |= {
            f"name_{index}": gpu.name,
            f"uuid_{index}": gpu.uuid,
            f"capability_{index}": dotted(gpu.capability) if gpu.capability else None,
            f"memory_{index}": gpu.memory_mib,
            f"mig_{index}": 1 if gpu.mig else None,
        }
    settings |= {f"fault_{call}": fault for call, fault in (faults or {}).items()}
    return {f"STAND_IN_NVML_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
