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
from torchready.system.machine.driver_answer import Answer, Fault
from torchready.system.process import run_bounded

_ERRORS: dict[int, tuple[Fault, str]] = {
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


def ask_nvml(environ: Mapping[str, str], timeout: float) -> Answer:
    folder = _pynvml_folder()
    if folder is None:
        return Answer("failed", "nvidia-ml-py is not installed")
    script = os.path.abspath(nvml_child.__file__)
    command = [sys.executable, "-I", "-S", script, folder, str(timeout + _ORPHAN_MARGIN)]
    outcome = run_bounded(command, environ, timeout)

    facts: dict[str, Any] = {}
    for line in outcome.output.splitlines():
        if line.startswith(nvml_child.MARK):
            with suppress(ValueError):
                facts |= json.loads(line.removeprefix(nvml_child.MARK))
    if "error" in facts:
        return _error(facts["error"])
    if "gpus" not in facts:
        return Answer("failed", f"NVML {outcome.failure or 'gave no answer'}")

    version = re.fullmatch(r"[0-9]{3,4}(\.[0-9]{1,4}){0,2}", facts.get("version") or "")
    cuda = (facts["cuda"] // 1000, facts["cuda"] % 1000 // 10) if facts.get("cuda") else None
    gpus = tuple(_gpu(entry) for entry in facts["gpus"] if "error" not in entry)
    answer = Answer(version=version.group() if version else None, cuda=cuda, gpus=gpus)
    errors = {index: entry["error"] for index, entry in enumerate(facts["gpus"]) if "error" in entry}
    if lost := [index for index, code in errors.items() if code in _LOST]:
        return answer._replace(fault="lost", detail=f"NVML cannot reach GPU {lost[0]}", gpus=gpus or None)
    # A scheduler denies a job the GPUs of other jobs, and the rest are then all that CUDA sees.
    return _error(next(iter(errors.values()))) if errors and not gpus else answer


def _pynvml_folder() -> str | None:
    """`python -m` puts the current folder on the path, and a project's own pynvml.py must not run."""
    ours = resolved(os.path.join(os.path.dirname(__file__), os.pardir, os.pardir, os.pardir))
    current = resolved(os.curdir)
    for folder in (resolved(entry) for entry in sys.path if os.path.isabs(entry)):
        found = os.path.isfile(f"{folder}/pynvml.py") or os.path.isfile(f"{folder}/pynvml/__init__.py")
        if found and (folder != current or folder == ours):
            return folder
    return None


def _error(code: int) -> Answer:
    fault, text = _ERRORS.get(code, ("failed", f"error {code}"))
    return Answer(fault, f'NVML reports "{text}"')


def _gpu(entry: Mapping[str, Any]) -> Gpu:
    capability, memory = entry["capability"], entry["memory"]
    return Gpu(
        name=(entry["name"] or "").strip() or "NVIDIA GPU",
        capability=tuple(capability) if capability and capability[0] > 0 else None,
        uuid=entry["uuid"] or None,
        memory_mib=memory >> 20 if memory else None,
        mig=entry["mig"] == 1,
    )
