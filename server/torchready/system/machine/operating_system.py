"""What the operating system says of itself and of its GPUs, without asking the driver."""

import os
import re
import sys
from collections.abc import Mapping
from typing import NamedTuple

from torchready.model.machine import Gpu, System, canonical_arch
from torchready.system.fs import names_in, read_text
from torchready.system.machine.driver_paths import linux_library_folders, windows_driver_folders
from torchready.system.machine.pci import PciCard, linux_cards, nvidia_name


class OperatingSystem(NamedTuple):
    """What the system's own files say of the machine. The driver's answers are weighed against it."""

    os: System
    arch: str | None = None
    glibc: str | None = None
    wsl: bool = False
    container: bool = False
    jetson: bool = False
    cards: tuple[PciCard, ...] | None = None
    """None when the PCI bus does not tell."""
    gpus: tuple[Gpu, ...] | None = None
    """The NVIDIA GPUs, by name alone."""
    kernel_driver: str | None = None
    """The version of NVIDIA's loaded Linux module."""
    device_node: bool = False
    """Whether the driver's device file is there, which in a container shows that it was given a GPU."""
    libcuda: bool = False
    batch_job: bool = False
    """Whether a cluster's scheduler started this process, and so may have hidden GPUs from it."""
    version: str | None = None
    """The version of macOS."""


def current_system() -> System:
    systems: dict[str, System] = {"win32": "windows", "darwin": "macos"}
    return systems.get(sys.platform, "linux")


def current_arch(environ: Mapping[str, str]) -> str | None:
    system = current_system()
    return _windows_arch(environ) if system == "windows" else _posix_arch(system)


def is_wsl(root: str = "") -> bool:
    return "microsoft" in _kernel_release(root)


def _kernel_release(root: str) -> str:
    return read_text(f"{root}/proc/sys/kernel/osrelease").lower()


def read_operating_system(environ: Mapping[str, str], root: str = "") -> OperatingSystem:
    """Read the running system. `root` is put before every system path, except on Windows."""
    system = current_system()
    if system == "windows":
        from torchready.system.machine.windows_devices import present_devices, windows_cards

        return windows_system(environ, windows_cards(present_devices()))
    if system == "macos":
        from torchready.system.machine.macos import macos_version

        return OperatingSystem("macos", _posix_arch(system), gpus=(), version=macos_version(root))
    return _linux_system(environ, root)


def windows_system(environ: Mapping[str, str], cards: tuple[PciCard, ...] | None) -> OperatingSystem:
    libcuda = any(os.path.isfile(f"{folder}/nvcuda.dll") for folder in windows_driver_folders(environ))
    return OperatingSystem(
        "windows", _windows_arch(environ), cards=cards, gpus=_nvidia_gpus(cards, ""), libcuda=libcuda
    )


def _linux_system(environ: Mapping[str, str], root: str) -> OperatingSystem:
    kernel, wsl = _kernel_release(root), is_wsl(root)
    board = read_text(f"{root}/proc/device-tree/model").strip("\0\n ")
    # A container may have neither the file nor the device tree, but it runs on the board's kernel.
    jetson = os.path.exists(f"{root}/etc/nv_tegra_release") or "jetson" in board.lower() or "-tegra" in kernel
    # WSL2's GPU is a virtual device and Jetson's is part of the chip, so the bus shows neither.
    cards = None if wsl or jetson else linux_cards(root)
    gpus: tuple[Gpu, ...] | None = (Gpu(board or "NVIDIA Jetson"),)
    if not jetson:
        gpus = _known_to_kernel(root) or _nvidia_gpus(cards, root)
    loaded = re.search(
        r"^NVRM.*?\s([0-9]{3,4}(?:\.[0-9]{1,4}){1,2})\s", read_text(f"{root}/proc/driver/nvidia/version")
    )
    return OperatingSystem(
        "linux",
        arch=_posix_arch("linux"),
        glibc=_glibc(root),
        wsl=wsl,
        container=_is_container(environ, root),
        jetson=jetson,
        cards=cards,
        gpus=gpus,
        kernel_driver=loaded[1] if loaded else None,
        device_node=os.path.exists(root + ("/dev/dxg" if wsl else "/dev/nvidiactl")),
        libcuda=any(os.path.exists(f"{folder}/libcuda.so.1") for folder in linux_library_folders(environ, root)),
        batch_job=any(name in environ for name in ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID")),
    )


def _is_container(environ: Mapping[str, str], root: str) -> bool:
    if any(os.path.exists(root + mark) for mark in ("/.dockerenv", "/run/.containerenv", "/.singularity.d")):
        return True
    if "container" in environ or "KUBERNETES_SERVICE_HOST" in environ:
        return True
    return re.search(r"/(docker|kubepods|lxc)\b", read_text(f"{root}/proc/1/cgroup")) is not None


def _nvidia_gpus(cards: tuple[PciCard, ...] | None, root: str) -> tuple[Gpu, ...] | None:
    if cards is None:
        return None
    nvidia = [card for card in cards if card.vendor == "nvidia"]
    names = {card: nvidia_name(card, root) for card in set(nvidia)}
    return tuple(Gpu(names[card]) for card in nvidia)


def _known_to_kernel(root: str) -> tuple[Gpu, ...]:
    folder = f"{root}/proc/driver/nvidia/gpus"
    models = (re.search(r"^Model:\s*(\S.*)", read_text(f"{folder}/{name}/information")) for name in names_in(folder))
    return tuple(Gpu(model[1].strip()) for model in models if model and model[1].strip() != "Unknown")


def _windows_arch(environ: Mapping[str, str]) -> str | None:
    # An emulated or 32-bit process is told its own processor, except in these two variables.
    name = environ.get("PROCESSOR_ARCHITEW6432") or environ.get("PROCESSOR_ARCHITECTURE", "")
    return "arm64" if environ.get("PROCESSOR_IDENTIFIER", "").startswith("ARMv") else canonical_arch(name, "windows")


def _posix_arch(system: System) -> str | None:
    arch = None
    if sys.platform != "win32":
        uname = os.uname()
        # Under Rosetta only the kernel's build name tells the truth.
        arch = "arm64" if system == "macos" and "ARM64" in uname.version else canonical_arch(uname.machine, system)
    return arch


def _glibc(root: str) -> str | None:
    version = None
    if sys.platform != "win32":
        try:
            version = re.fullmatch(r"glibc ([0-9]+\.[0-9]+).*", os.confstr("CS_GNU_LIBC_VERSION") or "")
        except (OSError, ValueError):
            version = None
    if version:
        return version[1]
    # Asked second, since a glibc system can have musl's loader installed too.
    return "musl" if any(name.startswith("ld-musl-") for name in names_in(f"{root}/lib")) else None
