"""This machine, as a value."""

import os
import time
from collections.abc import Mapping

from torchready.model.machine import GPU_VARIABLES, Driver, Machine
from torchready.system.machine.diagnosis import diagnose
from torchready.system.machine.driver_answer import Answer
from torchready.system.machine.driver_paths import WSL_LIBRARIES, linux_library_folders, windows_driver_folders
from torchready.system.machine.libraries import cuda_libraries, windows_libraries
from torchready.system.machine.nvml import ask_nvml
from torchready.system.machine.operating_system import OperatingSystem, current_system, read_host
from torchready.system.machine.smi import ask_smi, find_smi

# A driver that is not kept loaded takes about a second to wake each GPU.
TIMEOUT = 15.0
_NVML_SHARE = 2 / 3


def probe_machine(environ: Mapping[str, str], *, timeout: float = TIMEOUT, root: str = "") -> Machine:
    """Everything but the Python and the toolkit. A failure is an unknown driver, never an exception.

    `timeout` is in seconds, for NVML and nvidia-smi together. `root` is put before Linux's system paths.
    """
    host = read_host(environ, root)
    if host.os == "macos":
        driver, gpus = Driver("none"), host.gpus
    else:
        driver, gpus = diagnose(_ask_driver(host, environ, timeout, root), host)
    return Machine(
        os=host.os,
        arch=host.arch,
        driver=driver,
        gpus=gpus,
        other_gpus=tuple(sorted({card.vendor for card in host.cards or ()} - {"nvidia"})),
        glibc=host.glibc,
        env={name: environ[name] for name in GPU_VARIABLES if name in environ},
        wsl=host.wsl,
        container=host.container,
        jetson=host.jetson,
        libraries=windows_libraries(environ) if host.os == "windows" else cuda_libraries(environ),
    )


def driver_files() -> tuple[str, ...]:
    """Files whose `stat` changes when the driver is installed, updated, loaded or removed. Most do not exist."""
    system = current_system()
    if system == "macos":
        return ()
    if system == "windows":
        folders = [folder for folder in windows_driver_folders(os.environ) if "/DriverStore/" not in folder]
        return tuple(f"{folder}/{name}" for folder in folders for name in ("nvml.dll", "nvcuda.dll"))
    libraries = (f"{folder}/libnvidia-ml.so.1" for folder in linux_library_folders(os.environ))
    # ld.so.cache stands for a library in any folder that is not listed.
    return (*dict.fromkeys(libraries), "/etc/ld.so.cache", "/dev/nvidiactl")


def _ask_driver(host: OperatingSystem, environ: Mapping[str, str], timeout: float, root: str) -> Answer:
    deadline = time.monotonic() + timeout
    if host.wsl:
        folders = filter(None, (environ.get("LD_LIBRARY_PATH"), root + WSL_LIBRARIES))
        environ = {**environ, "LD_LIBRARY_PATH": ":".join(folders)}
    first = ask_nvml(environ, timeout * _NVML_SHARE)
    # nvidia-smi is built on NVML, and would only repeat these.
    if first.fault in ("mismatch", "lost") or (first.fault is None and first.version):
        return first
    program = find_smi(host.os, environ, root)
    if program is None:
        return first
    second = ask_smi(program, environ, deadline - time.monotonic())
    if first.fault is None:
        return first._replace(version=second.version, cuda=first.cuda or second.cuda)
    return first if second.fault == "failed" and first.fault != "absent" else second
