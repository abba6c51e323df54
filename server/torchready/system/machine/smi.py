"""The driver and the GPUs according to nvidia-smi, for when NVML gives no answer."""

import os
import time
from collections.abc import Callable, Mapping

from torchready.model.machine import System
from torchready.system.fs import resolved, search_path
from torchready.system.machine.driver_answer import DriverAnswer
from torchready.system.machine.driver_paths import WSL_LIBRARIES, windows_driver_folders
from torchready.system.machine.smi_output import parse_fault, parse_list, parse_query, parse_versions, rejected_field
from torchready.system.process import ProcessResult, run_bounded

_FIELDS = ("name", "uuid", "memory.total", "driver_version", "compute_cap", "mig.mode.current")
_SUCCESSORS = {"driver_version": ["kmd_version"]}


def find_smi(system: System, environ: Mapping[str, str], root: str = "") -> str | None:
    """Find nvidia-smi, but never in the current folder, which is the project's, whatever PATH says."""
    current = resolved(os.curdir)
    folders = [folder for folder in search_path(environ.get("PATH", "")) if resolved(folder) != current]
    if system == "windows":
        candidates = [f"{folder}/nvidia-smi.exe" for folder in (*windows_driver_folders(environ), *folders)]
    else:
        candidates = [f"{folder}/nvidia-smi" for folder in (*folders, root + WSL_LIBRARIES, f"{root}/usr/bin")]
    return next((path for path in candidates if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def ask_smi(program: str, environ: Mapping[str, str], timeout: float) -> DriverAnswer:
    deadline = time.monotonic() + timeout

    def run(*arguments: str) -> ProcessResult:
        return run_bounded([program, *arguments], environ, max(0, deadline - time.monotonic()))

    # Only the banner has the CUDA version, and it cuts the GPUs' names short.
    banner = run()
    if banner.failure:
        return DriverAnswer("failed", f"nvidia-smi {banner.failure}")
    if fault := parse_fault(banner.output):
        return fault
    if "No devices were found" in banner.output:
        return DriverAnswer(gpus=())
    version, cuda = parse_versions(banner.output)
    answer = _query(run) or DriverAnswer(gpus=parse_list(run("-L").output) or None)
    if version is None and answer.gpus is None:
        return DriverAnswer("failed", f"nvidia-smi exited with status {banner.status} and named no driver")
    return answer._replace(version=version or answer.version, cuda=cuda)


def _query(run: Callable[..., ProcessResult]) -> DriverAnswer | None:
    """Query the GPUs. One field that the tool does not know fails the whole query, so each refused one is dropped."""
    fields = list(_FIELDS)
    while True:
        output = run(f"--query-gpu={','.join(fields)}", "--format=csv").output
        rejected = rejected_field(output)
        if rejected is None or rejected not in fields:
            return parse_query(output)
        fields = [field for field in fields if field != rejected] + _SUCCESSORS.get(rejected, [])
