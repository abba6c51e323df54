"""What else a long build depends on: tools, MKL, the processor, the disk, and Windows' runtime and path limit."""

import os
import re
import shutil
import struct
import sys

from torchready.model.numbers import Numbers, dotted
from torchready.model.toolchain import Toolchain
from torchready.system.fs import read_bytes, read_text
from torchready.system.toolchain.place import SearchScope

_TOOLS = ("git", "cmake", "ninja")
_VENDORS = {"AuthenticAMD": "amd", "GenuineIntel": "intel"}
_FIXED_FILE_INFO = b"\xbd\x04\xef\xfe\x00\x00\x01\x00"
_RUNTIME = ("msvcp140.dll", "vcruntime140.dll", "vcruntime140_1.dll")


def with_system(toolchain: Toolchain, place: SearchScope) -> Toolchain:
    mkl_root, mkl = _mkl(place)
    windows = place.system == "windows"
    return toolchain._replace(
        tools=tuple(name for name in _TOOLS if place.which(name)),
        mkl=mkl,
        mkl_root=mkl_root,
        cpu_vendor=_cpu_vendor(place),
        free_disk_gb=_free_disk(place),
        vc_runtime=vc_runtime(place) if windows else None,
        long_paths=_long_paths() if windows else None,
    )


def vc_runtime(place: SearchScope) -> str | None:
    windows = place.folder("WINDIR", "SYSTEMROOT", default="C:/Windows")
    # A 32-bit process reaches the real System32 only as Sysnative.
    folder = next(filter(os.path.isdir, (f"{windows}/Sysnative", f"{windows}/System32")), None)
    if folder is None:
        return None
    if not all(os.path.isfile(f"{folder}/{name}") for name in _RUNTIME):
        return "none"
    data = read_bytes(f"{folder}/{_RUNTIME[0]}", 1 << 22)
    start = data.find(_FIXED_FILE_INFO)
    if start < 0 or len(data) < start + 12:
        return None
    minor, major = struct.unpack_from("<HH", data, start + 8)
    return dotted((major, minor))


def _mkl(place: SearchScope) -> tuple[str | None, Numbers | None]:
    conda = place.folder("CONDA_PREFIX")
    if place.system == "windows":
        intel = place.program_files_x86
        usual = [f"{intel}/Intel/oneAPI/mkl/latest", f"{intel}/IntelSWTools/compilers_and_libraries/windows/mkl"]
        usual.append(conda and f"{conda}/Library")
    else:
        usual = [f"{place.root}/opt/intel/oneapi/mkl/latest", f"{place.root}/opt/intel/mkl", conda]
    for root in filter(None, (place.folder("MKLROOT"), *usual)):
        text = read_text(f"{root}/include/mkl_version.h", 1 << 14)
        parts = [re.search(rf"define\s+__INTEL_MKL{name}__\s+([0-9]{{1,4}})", text) for name in ("", "_UPDATE")]
        if all(parts):
            return root, tuple(int(part[1]) for part in parts if part)
    return None, None


def _cpu_vendor(place: SearchScope) -> str | None:
    if place.system == "windows":
        text = place.environ.get("PROCESSOR_IDENTIFIER", "")
    else:
        text = read_text(f"{place.root}/proc/cpuinfo", 4096)
    return next((vendor for name, vendor in _VENDORS.items() if name in text), "other" if text else None)


def _free_disk(place: SearchScope) -> int | None:
    try:
        return shutil.disk_usage(place.folder("USERPROFILE" if place.system == "windows" else "HOME")).free // 10**9
    except (OSError, ValueError):
        return None


def _long_paths() -> bool | None:
    enabled = None
    if sys.platform == "win32":
        import winreg

        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"SYSTEM\CurrentControlSet\Control\FileSystem") as key:
                enabled = winreg.QueryValueEx(key, "LongPathsEnabled")[0] == 1
        except FileNotFoundError:
            enabled = False
        except OSError:
            enabled = None
    return enabled
