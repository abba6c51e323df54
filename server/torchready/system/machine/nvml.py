"""The driver and the GPUs according to NVML."""

import json
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from torchready.model.machine import Gpu
from torchready.system.fs import resolved
from torchready.system.machine import nvml_child
from torchready.system.machine.driver_answer import DriverAnswer, DriverFault
from torchready.system.machine.nvcc_output import cuda_version_from_number
from torchready.system.process import run_bounded

_ERRORS: dict[int, tuple[DriverFault, str]] = {
    4: ("denied", "Insufficient Permissions"),
    9: ("not-loaded", "Driver Not Loaded"),
    12: ("absent", "NVML Shared Library Not Found"),
    13: ("failed", "Function Not Found"),
    15: ("lost", "GPU is lost"),
    17: ("blocked", "GPU access blocked by the operating system"),
    18: ("mismatch", "Driver/library version mismatch"),
    999: ("unknown-error", "Unknown Error"),
}
_LOST = (15, 999)
_ORPHAN_MARGIN = 2
"""The seconds after our own timeout at which the child ends itself, should we have been killed."""


def ask_nvml(environ: Mapping[str, str], timeout: float) -> DriverAnswer:
    if not _can_start_python():
        # As where the library is missing, nvidia-smi and the system's own files then decide.
        return DriverAnswer("absent", "NVML cannot be asked from inside this program")
    folder = _pynvml_folder()
    if folder is None:
        return DriverAnswer("failed", "nvidia-ml-py is not installed")
    script = os.path.abspath(nvml_child.__file__)
    command = [sys.executable, "-I", "-S", script, folder, str(timeout + _ORPHAN_MARGIN)]
    result = run_bounded(command, environ, timeout)

    facts = _facts_in(result.output)
    if "error" in facts:
        return _error(facts["error"])
    if "gpus" not in facts:
        return DriverAnswer("failed", f"NVML {result.failure or 'gave no answer'}")
    return _answer(facts)


def _can_start_python() -> bool:
    """Tell whether sys.executable is a Python. In a frozen application, or a host such as uWSGI, it is the host."""
    if getattr(sys, "frozen", False) or not sys.executable or not os.path.isfile(sys.executable):
        return False
    # As in python3.12, pythonw.exe, pypy3 and Red Hat's platform-python.
    return re.search("(?i)python|pypy", os.path.basename(sys.executable)) is not None


def _facts_in(output: str) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for line in output.splitlines():
        if line.startswith(nvml_child.MARK):
            with suppress(ValueError):
                facts |= json.loads(line.removeprefix(nvml_child.MARK))
    return facts


def _answer(facts: Mapping[str, Any]) -> DriverAnswer:
    version = re.fullmatch(r"[0-9]{3,4}(\.[0-9]{1,4}){0,2}", facts.get("version") or "")
    cuda = cuda_version_from_number(facts["cuda"]) if facts.get("cuda") else None
    gpus = tuple(_gpu(entry) for entry in facts["gpus"] if "error" not in entry)
    answer = DriverAnswer(version=version.group() if version else None, cuda=cuda, gpus=gpus)
    errors = {index: entry["error"] for index, entry in enumerate(facts["gpus"]) if "error" in entry}
    if lost := [index for index, code in errors.items() if code in _LOST]:
        return answer._replace(fault="lost", detail=f"NVML cannot reach GPU {lost[0]}", gpus=gpus or None)
    # A scheduler denies a job the GPUs of other jobs, and the rest are then all that CUDA sees.
    if errors and not gpus:
        return _error(errors[min(errors)])
    return answer


def _pynvml_folder() -> str | None:
    """Find nvidia-ml-py. `python -m` puts the current folder on the path, and a project's pynvml.py must not run."""
    ours = resolved(os.path.join(os.path.dirname(__file__), os.pardir, os.pardir, os.pardir))
    current = resolved(os.curdir)
    for folder in (resolved(entry) for entry in sys.path if os.path.isabs(entry)):
        found = os.path.isfile(f"{folder}/pynvml.py") or os.path.isfile(f"{folder}/pynvml/__init__.py")
        if found and (folder != current or folder == ours):
            return folder
    return None


def _error(code: int) -> DriverAnswer:
    fault, text = _ERRORS.get(code, ("failed", f"error {code}"))
    return DriverAnswer(fault, f'NVML reports "{text}"')


def _gpu(entry: Mapping[str, Any]) -> Gpu:
    capability, memory = entry["capability"], entry["memory"]
    return Gpu(
        name=(entry["name"] or "").strip() or "NVIDIA GPU",
        capability=tuple(capability) if capability and capability[0] > 0 else None,
        uuid=entry["uuid"] or None,
        memory_mib=memory >> 20 if memory else None,
        mig=entry["mig"] == 1,
    )
