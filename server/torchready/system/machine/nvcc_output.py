"""CUDA's version, as `nvcc --version` prints it and as its libraries number it."""

import re

from torchready.model.machine import System
from torchready.model.numbers import Numbers, numbers


def parse_nvcc(text: str) -> Numbers | None:
    found = re.search(r"Cuda compilation tools, release ([0-9]{1,3}\.[0-9]{1,3})", text)
    return numbers(found[1]) if found else None


def cuda_version_from_number(number: int) -> Numbers:
    """Return (12, 4) for 12040, as NVML and `cuda.h` write it."""
    return number // 1000, number % 1000 // 10


def nvcc_system(text: str) -> System | None:
    """Guess the system from the build date's time zone: "Pacific_Daylight_Time" on Windows, "PDT" on Linux.

    A Mac before CUDA 11 has the short form too.
    """
    if re.search(r"^Built on \S+_(Daylight|Standard)_Time_", text, re.MULTILINE):
        return "windows"
    return "linux" if re.search(r"^Built on \S+_[A-Z]{3}_[0-9]{4}", text, re.MULTILINE) else None
