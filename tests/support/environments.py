"""Fake Python environments on disk, laid out as the real tools lay them out."""

import json
import struct
from collections.abc import Mapping
from pathlib import Path

_WITH_VERSION_FILE = ("torch", "torchvision", "torchaudio")
_TRAP = "raise SystemExit('checking must not import this')\n"


def write(path: Path, content: str | bytes = "") -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def executable_header(os: str, arch: str = "x86_64") -> bytes:
    """The start of an executable for `arch`: "x86_64", "x86" or "arm64"."""
    if os == "windows":
        machine = {"x86_64": 0x8664, "x86": 0x14C, "arm64": 0xAA64}[arch]
        header = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I4sH", 0x40, b"PE", machine)
    elif os == "macos":
        header = struct.pack("<II", 0xFEEDFACF, {"x86_64": 0x01000007, "arm64": 0x0100000C}[arch])
    else:
        machine = {"x86_64": 62, "x86": 3, "arm64": 183}[arch]
        header = struct.pack("<4sBB12xH", b"\x7fELF", 1 if arch == "x86" else 2, 1, machine)
    return header.ljust(128, b"\0")


def site_packages(root: Path) -> Path:
    """The site-packages folder of an environment written here."""
    return next(root.glob("[Ll]ib/**/site-packages"))


def write_environment(
    root: Path,
    packages: Mapping[str, str] | None = None,
    *,
    python: str = "3.12.4",
    os: str = "linux",
    kind: str = "venv",
    arch: str = "x86_64",
    system_site_packages: bool = False,
) -> Path:
    """Write an environment at `root` and return `root`.

    `packages` maps names to versions, as `install` takes them. `python` may end in "t". `kind` is "venv",
    "virtualenv", "uv", "conda" or "system"; the first three get a base Python beside them, in `<root>-base`.
    """
    version, threads = python.removesuffix("t"), "t" if python.endswith("t") else ""
    minor = ".".join(version.split(".")[:2])
    windows = os == "windows"
    library = root / ("Lib" if windows else f"lib/python{minor}{threads}")
    (library / "site-packages").mkdir(parents=True)
    header = executable_header(os, arch)

    if kind in ("system", "conda"):
        write(library / "os.py")
        write(root / ("python.exe" if windows else "bin/python3"), header).chmod(0o755)
        if windows:
            write(root / f"python{minor.replace('.', '')}{threads}.dll")
        flags = "m" if minor in ("3.6", "3.7") else threads
        headers = root / ("include" if windows else f"include/python{minor}{flags}")
        write(headers / "patchlevel.h", f'#define PY_VERSION "{version}"\n')
        if kind == "conda":
            write_conda_record(root, "python", version, build=f"h0_0_cp{minor.replace('.', '')}{threads}")
    else:
        base = write_environment(root.with_name(f"{root.name}-base"), python=python, os=os, kind="system", arch=arch)
        write(root / ("Scripts/python.exe" if windows else "bin/python"), header).chmod(0o755)
        if windows and threads:
            write(root / f"Scripts/python{minor}t.exe", header)
        made_by = {
            "venv": f"version = {version}",
            "virtualenv": f"version_info = {version}.final.0\nvirtualenv = 20.26.3",
            "uv": f"uv = 0.9.0\nversion_info = {version}",
        }[kind]
        home, shared = base if windows else base / "bin", str(system_site_packages).lower()
        write(root / "pyvenv.cfg", f"home = {home}\ninclude-system-site-packages = {shared}\n{made_by}\n")

    for name, package_version in (packages or {}).items():
        install(library / "site-packages", name, package_version, installer=kind if kind in ("uv", "conda") else "pip")
        if kind == "conda":
            write_conda_record(root, "pytorch" if name == "torch" else name, package_version.partition("+")[0])
    return root


def write_embedded(
    root: Path, packages: Mapping[str, str] | None = None, *, path: str = "python312.zip\r\n.\r\nimport site\r\n"
) -> Path:
    """Write Windows' embeddable Python 3.12 at `root`, with `path` as the text of its `._pth` file."""
    write(root / "python.exe", executable_header("windows"))
    for name in ("python3.dll", "python312.dll", "python312.zip"):
        write(root / name)
    write(root / "python312._pth", path)
    (root / "Lib/site-packages").mkdir(parents=True)
    for name, version in (packages or {}).items():
        install(root / "Lib/site-packages", name, version)
    return root


def install(
    site: Path, name: str, version: str, *, runtime: str | None = None, cuda: str | None = None, installer: str = "pip"
) -> Path:
    """Add a package that fails when imported, and return its dist-info folder.

    `runtime` is what version.py says, where that differs: a wheel from PyPI has `version="2.5.1"` and
    `runtime="2.5.1+cu124"`. torch's `cuda`, `hip` and `xpu` follow the label; `cuda` is for a build without one.
    """
    module = name.replace("-", "_")
    info = site / f"{module}-{version}.dist-info"
    write(info / "METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    write(info / "INSTALLER", f"{installer}\n")
    write(info / "RECORD", f"{module}/__init__.py,,\n")
    write(site / module / "__init__.py", _TRAP)
    if name in _WITH_VERSION_FILE:
        write(site / module / "version.py", _version_file(name, runtime or version, cuda))
    return info


def write_conda_record(root: Path, name: str, version: str, *, build: str = "0", channel: str = "conda-forge") -> Path:
    record = {"build": build, "channel": channel, "name": name, "version": version}
    return write(root / f"conda-meta/{name}-{version}-{build}.json", json.dumps(record, indent=2))


def _version_file(name: str, version: str, cuda: str | None) -> str:
    if name != "torch":
        return f"__version__ = {version!r}\n"
    label = version.partition("+")[2]
    values = {
        "cuda": f"{label[2:-1]}.{label[-1]}" if label.startswith("cu") else cuda,
        "hip": label.removeprefix("rocm") if label.startswith("rocm") else None,
        "xpu": "20250101" if label == "xpu" else None,
    }
    lines = "".join(f"{key}: Optional[str] = {value!r}\n" for key, value in values.items())
    return f"from typing import Optional\n\n__version__ = {version!r}\ndebug = False\n{lines}"
