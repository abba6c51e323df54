"""Wheels that are named one by one: by URL, by path, or by lying in a `-f` folder."""

from typing import NamedTuple

from packaging.utils import parse_wheel_filename

from torchready.backends.target import Target
from torchready.matrix.builds import PYPI, Build
from torchready.matrix.matrix import Matrix
from torchready.model.numbers import Numbers
from torchready.model.urls import file_name, host_and_path, is_pypi_file

_ARCHES = {"amd64": "x86_64", "x86_64": "x86_64", "aarch64": "aarch64", "arm64": "arm64"}
_SYSTEMS = {"win": "windows", "macosx": "macos", "linux": "linux", "manylinux": "linux", "musllinux": "linux"}


class WheelFile(NamedTuple):
    build: Build
    """Its variant is empty unless the matrix knows the file."""
    for_this_platform: bool
    platform_tag: str

    @property
    def known(self) -> bool:
        return bool(self.build.variant)


def wheel_file(location: str, target: Target, matrix: Matrix) -> WheelFile | None:
    """None when `location` does not name a wheel."""
    try:
        package, version, _, tags = parse_wheel_filename(file_name(location))
    except ValueError:
        return None
    pythons = {"py3" if tag.abi == "abi3" else tag.interpreter + "t" * tag.abi.endswith("t") for tag in tags}
    platforms = sorted(tag.platform for tag in tags)
    label = version.local or ""
    listed = matrix.builds(package, target.platform).of(version.public) if package in matrix.tracked else ()
    row = _only_variant([build for build in listed if build.label == label], location)
    build = row or Build(package, version.public, "", label, "", (), "seen", "")
    build = build._replace(pythons=" ".join(sorted(pythons)), glibc=_glibc(platforms[0]), yanked=False)
    return WheelFile(build, any(_is_for(tag, target) for tag in platforms), platforms[0])


def _only_variant(rows: list[Build], location: str) -> Build | None:
    """Several variants can share a file name with no label, and then only the address tells them apart."""
    path = host_and_path(location)[1]
    here = [row for row in rows if f"/{row.directory}/" in path or (PYPI in row.where and is_pypi_file(path))]
    rows = here or rows
    return rows[0] if len({row.variant for row in rows}) == 1 else None


def _is_for(tag: str, target: Target) -> bool:
    system = next((system for prefix, system in _SYSTEMS.items() if tag.startswith(prefix)), None)
    arch = next((arch for suffix, arch in _ARCHES.items() if tag.endswith(suffix)), None)
    return tag == "any" or (system == target.os and (arch == target.arch or "universal" in tag))


def _glibc(tag: str) -> Numbers | None:
    parts = tag.split("_")
    return (int(parts[1]), int(parts[2])) if parts[0] == "manylinux" and "".join(parts[1:3]).isdecimal() else None
