"""What else a long build depends on: tools, MKL, the processor, the disk, and Windows' runtime and path limit."""

import os
import re
import struct
import sys

from torchready.model.numbers import Numbers, dotted
from torchready.model.toolchain import Toolchain
from torchready.system.fs import read_bytes, read_text
from torchready.system.toolchain.place import SearchScope

_TOOLS = ("git", "cmake", "ninja")
_VENDORS = {"AuthenticAMD": "amd", "GenuineIntel": "intel"}
_FIXED_FILE_INFO = b"\xbd\x04\xef\xfe\x00\x00\x01\x00"
"""The signature in a DLL's resources that its version follows."""
_FILE_VERSION = struct.Struct("<HH")
_RUNTIME = ("msvcp140.dll", "vcruntime140.dll", "vcruntime140_1.dll")


def with_build_host(toolchain: Toolchain, scope: SearchScope) -> Toolchain:
    mkl_root, mkl = _mkl(scope)
    windows = scope.system == "windows"
    return toolchain._replace(
        tools=tuple(name for name in _TOOLS if scope.which(name)),
        mkl=mkl,
        mkl_root=mkl_root,
        cpu_vendor=_cpu_vendor(scope),
        free_disk_gb=_free_disk(scope),
        vc_runtime=vc_runtime(scope) if windows else None,
        long_paths=_long_paths() if windows else None,
    )


def vc_runtime(scope: SearchScope) -> str | None:
    """Return the version of the Visual C++ runtime, "none" if it is not installed, or None if that is unknown."""
    windows = scope.folder("WINDIR", "SYSTEMROOT", default="C:/Windows")
    # A 32-bit process reaches the real System32 only as Sysnative.
    folder = next(filter(os.path.isdir, (f"{windows}/Sysnative", f"{windows}/System32")), None)
    if folder is None:
        return None
    if not all(os.path.isfile(f"{folder}/{name}") for name in _RUNTIME):
        return "none"
    data = read_bytes(f"{folder}/{_RUNTIME[0]}", 1 << 22)
    start = data.find(_FIXED_FILE_INFO)
    offset = start + len(_FIXED_FILE_INFO)
    if start < 0 or len(data) < offset + _FILE_VERSION.size:
        return None
    minor, major = _FILE_VERSION.unpack_from(data, offset)
    return dotted((major, minor))


def _mkl(scope: SearchScope) -> tuple[str | None, Numbers | None]:
    conda = scope.folder("CONDA_PREFIX")
    if scope.system == "windows":
        intel = scope.program_files_x86
        usual = [f"{intel}/Intel/oneAPI/mkl/latest", f"{intel}/IntelSWTools/compilers_and_libraries/windows/mkl"]
        if conda:
            usual.append(f"{conda}/Library")
    else:
        usual = [f"{scope.root}/opt/intel/oneapi/mkl/latest", f"{scope.root}/opt/intel/mkl", conda]
    for root in filter(None, (scope.folder("MKLROOT"), *usual)):
        text = read_text(f"{root}/include/mkl_version.h", 1 << 14)
        parts = [re.search(rf"define\s+__INTEL_MKL{name}__\s+([0-9]{{1,4}})", text) for name in ("", "_UPDATE")]
        if all(parts):
            return root, tuple(int(part[1]) for part in parts if part)
    return None, None


def _cpu_vendor(scope: SearchScope) -> str | None:
    if scope.system == "windows":
        text = scope.environ.get("PROCESSOR_IDENTIFIER", "")
    else:
        text = read_text(f"{scope.root}/proc/cpuinfo", 4096)
    for name, vendor in _VENDORS.items():
        if name in text:
            return vendor
    return "other" if text else None


def _free_disk(scope: SearchScope) -> int | None:
    # It loads the compression libraries, and a plain `doctor` imports this module.
    import shutil

    try:
        return shutil.disk_usage(scope.folder("USERPROFILE" if scope.system == "windows" else "HOME")).free // 10**9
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
