"""What `nvcc --version` prints."""

import re

from torchready.model.machine import System
from torchready.model.numbers import Numbers, numbers


def parse_nvcc(text: str) -> Numbers | None:
    found = re.search(r"Cuda compilation tools, release ([0-9]{1,3}\.[0-9]{1,3})", text)
    return numbers(found[1]) if found else None


def nvcc_system(text: str) -> System | None:
    """The Windows builds spell out their time zone. A short one is Linux's, or that of a Mac before CUDA 11."""
    if re.search(r"^Built on \S+_(Daylight|Standard)_Time_", text, re.MULTILINE):
        return "windows"
    return "linux" if re.search(r"^Built on \S+_[A-Z]{3}_[0-9]{4}", text, re.MULTILINE) else None
