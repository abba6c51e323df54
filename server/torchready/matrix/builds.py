"""The wheels that exist for one platform."""

from collections.abc import Sequence
from typing import NamedTuple

from packaging.version import Version

from torchready.matrix.values import Evidence, Json, version
from torchready.model.machine import Python
from torchready.model.numbers import Numbers, numbers

PYPI = "pypi"
ROOT_DIRECTORY = "whl"
"""Its files are also listed in every variant's directory."""


class Build(NamedTuple):
    """The wheels of one version and variant in one place, for several Pythons."""

    package: str
    release: str
    variant: str
    label: str
    """The local version label in the file's name. PyPI's files never have one."""
    pythons: str
    """Tags, separated by spaces."""
    where: tuple[str, ...]
    evidence: Evidence
    source: str
    glibc: Numbers | None = None
    """The floor that its manylinux tag states."""
    yanked: bool = False
    size_mb: int | None = None
    from_source: bool = False

    @property
    def identity(self) -> tuple[str, str, str, str]:
        """What makes two builds the same one, wherever each is found and whichever Pythons it is for."""
        return self.package, self.release, self.variant, self.label

    @property
    def identity_without_label(self) -> tuple[str, str, str]:
        """The same for PyPI's 2.5.1 as for 2.5.1+cu124, which is the same build under another name."""
        return self.package, self.release, self.variant

    @property
    def version(self) -> Version:
        return version(self.release)

    @property
    def full_version(self) -> str:
        return f"{self.release}+{self.label}" if self.label else self.release

    @property
    def directory(self) -> str | None:
        """The variant's own directory on the PyTorch index, such as "cu124"."""
        return next((place.removeprefix("whl/") for place in self.where if place.startswith("whl/")), None)

    def supports(self, python: Python) -> bool:
        tags = self.pythons.split()
        tag = f"cp{python.version[0]}{python.version[1]}{'t' if python.free_threaded else ''}"
        return tag in tags or f"py{python.version[0]}" in tags

    def supported_pythons(self) -> list[Python]:
        return [
            Python((int(tag[2]), int(tag[3:].rstrip("t"))), free_threaded=tag.endswith("t"))
            for tag in self.pythons.split()
            if tag.startswith("cp")
        ]


class Builds:
    """One package's builds by release. Rows become values only when they are asked for."""

    def __init__(self, package: str, rows: Sequence[Json]) -> None:
        self._package = package
        self._rows: dict[str, list[Json]] = {}
        self._built: dict[str, tuple[Build, ...]] = {}
        for row in reversed(rows):
            self._rows.setdefault(row["version"], []).append(row)
        self.releases = tuple(self._rows)
        """Newest first."""

    def of(self, release: str) -> tuple[Build, ...]:
        if release not in self._built:
            self._built[release] = tuple(map(self._build, reversed(self._rows.get(release, ()))))
        return self._built[release]

    def all(self) -> list[Build]:
        return [build for release in self.releases for build in self.of(release)]

    def newest_in(self, place: str) -> str | None:
        for release, rows in self._rows.items():
            if any(place in row["where"].split() for row in rows):
                return release
        return None

    def _build(self, row: Json) -> Build:
        return Build(
            self._package,
            row["version"],
            row["variant"],
            row.get("label", ""),
            row["pythons"],
            tuple(row["where"].split()),
            row["evidence"],
            row["source"],
            numbers(row["glibc"]) if "glibc" in row else None,
            row.get("yanked", False),
            row.get("size_mb"),
            row.get("from_source", False),
        )
