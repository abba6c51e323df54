"""Where NVIDIA's driver puts its files."""

from collections.abc import Mapping

from torchready.system.fs import names_in, search_path

WSL_LIBRARIES = "/usr/lib/wsl/lib"

_LINUX_LIBRARIES = ("/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib", WSL_LIBRARIES)


def linux_library_folders(environ: Mapping[str, str], root: str = "") -> list[str]:
    return [*search_path(environ.get("LD_LIBRARY_PATH", "")), *(root + folder for folder in _LINUX_LIBRARIES)]


def windows_driver_folders(environ: Mapping[str, str]) -> list[str]:
    """Return the folders that may hold nvml.dll and nvidia-smi.exe."""
    windows = (environ.get("WINDIR") or environ.get("SYSTEMROOT") or "C:/Windows").replace("\\", "/")
    programs = (environ.get("PROGRAMW6432") or environ.get("PROGRAMFILES") or "C:/Program Files").replace("\\", "/")
    store = f"{windows}/System32/DriverStore/FileRepository"
    return [
        f"{windows}/System32",
        # A 32-bit process reaches the real System32 only by this name.
        f"{windows}/Sysnative",
        f"{programs}/NVIDIA Corporation/NVSMI",
        *(f"{store}/{name}" for name in names_in(store) if name.startswith("nv")),
    ]
