"""The data files that an update rewrites, while it works on them."""

from collections.abc import Iterable, Iterator
from copy import deepcopy

from packaging.version import Version

from torchready.actions.update.pages import ListedFile
from torchready.actions.update.wheel_names import ANY_PLATFORM, python_order, python_tags
from torchready.matrix.builds import PYPI, ROOT_DIRECTORY
from torchready.matrix.matrix import Matrix
from torchready.matrix.published import ReleaseGroup, single_releases
from torchready.matrix.values import Json, version
from torchready.model.numbers import Numbers, dotted, numbers

FROM_INDEX, FROM_PYPI, FROM_WHEEL, FROM_EARLIER = "update-index", "update-pypi", "update-wheel", "update-guess"
FROM_VENDOR = "update-vendor"
SOURCES = {
    FROM_INDEX: "File names on PyTorch's index or a mirror of it, read by `torchready matrix update`",
    FROM_VENDOR: "File names on a GPU vendor's index or a mirror of it, read by `torchready matrix update`",
    FROM_PYPI: "PyPI's file lists, with the metadata and version.py of wheels, read by `torchready matrix update`",
    FROM_WHEEL: "The compiler's flags in the CUDAConfig.h of a torch wheel, read by `torchready matrix update`",
    FROM_EARLIER: "An assumption by `torchready matrix update` that the release is like the one before it",
}
_FIELD_ORDER = (
    *("version", "variant", "label", "pythons", "where", "glibc", "macos", "size_mb"),
    *("requires", "works_with", "requires_python", "cuda_match", "any_torch_on", "wheels", "sdist"),
    *("torch", "yanked", "evidence", "source"),
)


class MatrixDraft:
    """A copy of the files that an update rewrites, with the ways to change their rows."""

    def __init__(self, base: Matrix) -> None:
        self.base = base
        self.index_packages = base.packages.with_index_builds
        self.platforms = (ANY_PLATFORM, *base.platforms)
        names = ["meta", "sources", "indexes", "companions", "packages", "kernels"]
        names += [f"builds/{platform}" for platform in self.platforms]
        self.files: dict[str, Json] = {name: deepcopy(base.data(name)) for name in names}
        self.notes: list[str] = []
        """What the user should know about the result, in sentences."""
        self._stored = base

    def rows(self, package: str, platform: str) -> list[Json]:
        """Return a table of builds itself, to be changed in place."""
        table: list[Json] = self.files[f"builds/{platform}"].setdefault(package, [])
        return table

    def every_row(self, package: str) -> Iterator[tuple[str, Json]]:
        """Yield each build of a package with its platform."""
        return ((platform, row) for platform in self.platforms for row in self.rows(package, platform))

    def companion_rows(self, package: str) -> list[Json]:
        table: list[Json] = self.files["companions"][package]
        return table

    def published_releases(self, package: str) -> dict[str, ReleaseGroup]:
        """Return each release of a followed package that the base has, or else an earlier update."""
        stored = single_releases(self._stored.packages[package].published)
        return stored | single_releases(self.base.packages[package].published)

    def releases(self, package: str) -> list[Version]:
        """Return the releases that have a build, oldest first."""
        return sorted({version(row["version"]) for _, row in self.every_row(package)})

    def complete_through(self, package: str) -> Version:
        return version(self.files["meta"]["complete_through"][package])

    def set_complete_through(self, package: str, release: Version) -> None:
        self.files["meta"]["complete_through"][package] = str(release)

    def carry_over(self, stored: Matrix) -> None:
        """Take from an earlier update what the base cannot know. The rest stays, with any corrections it has had."""
        self._stored = stored
        for package in self.index_packages:
            self._carry_over_builds(package, stored)
        for package, rows in self.files["companions"].items():
            known = {row["version"] for row in rows}
            rows += [deepcopy(row) for row in stored.data("companions")[package] if row["version"] not in known]
        for row in stored.data("packages")["triton"]:
            for torch in row["torch"].split():
                self.pair_triton(row["version"], torch)
        # A stored matrix has the base's rows too, and those win.
        self.files["kernels"] = deepcopy(stored.data("kernels"))

    def _carry_over_builds(self, package: str, stored: Matrix) -> None:
        complete = self.complete_through(package)
        for platform in self.platforms:
            stored_rows = stored.data(f"builds/{platform}").get(package, [])
            rows = self.rows(package, platform)
            rows[:] = [row for row in rows if version(row["version"]) <= complete]
            rows += [deepcopy(row) for row in stored_rows if version(row["version"]) > complete]
        self.set_complete_through(package, max(complete, stored.complete_through(package)))

    def pair_triton(self, triton: str, torch: str) -> None:
        """Record which triton goes with a torch, unless that is known."""
        rows = self.files["packages"]["triton"]
        if any(torch in row["torch"].split() for row in rows):
            return
        for row in rows:
            if row["version"] == triton:
                row["torch"] = " ".join(sorted([*row["torch"].split(), torch], key=version))
                return
        rows.append({"version": triton, "torch": torch, "evidence": "seen", "source": FROM_PYPI})

    def _pythons_of(self, files: Iterable[ListedFile]) -> set[str]:
        tags: set[str] = set()
        for file in files:
            # torch has no row among the companions to hold an abi3 wheel's floor, so its Pythons are spelt out.
            if file.name.package == "torch" and file.name.stable_abi_from:
                tags |= self._pythons_from(file.name.stable_abi_from)
            else:
                tags |= file.name.pythons
        return tags

    def _pythons_from(self, oldest: str) -> set[str]:
        """Return a Python's tag and those of the later ones that any torch supports, without the free-threaded."""
        known = {tag for _, row in self.every_row("torch") for tag in row["pythons"].split()}
        ordinary = {tag for tag in known if tag.startswith("cp") and not tag.endswith("t")}
        return {oldest, *(tag for tag in ordinary if python_order(tag) > python_order(oldest))}

    def fields_from_names(self, files: list[ListedFile]) -> Json:
        """Return the fields of a build's row that its files' names give."""
        fields: Json = {"version": str(files[0].name.version), "pythons": python_tags(self._pythons_of(files))}
        if floors := [file.name.glibc for file in files if file.name.glibc]:
            fields["glibc"] = dotted(min(floors))
        if macos := self._macos_floors(files):
            fields["macos"] = macos
        return fields

    def _macos_floors(self, files: list[ListedFile]) -> dict[str, str]:
        """Return a row's `macos`. Where a Python has several files, the one for the oldest macOS counts."""
        floors: dict[str, Numbers] = {}
        for file in sorted(files, key=lambda file: file.name.macos or (), reverse=True):
            floors |= dict.fromkeys(self._pythons_of([file]), file.name.macos or ())
        tables = {}
        for floor in sorted(set(floors.values()) - {()}):
            pythons = [python for python in floors if floors[python] == floor]
            tables[dotted(floor)] = "*" if len(pythons) == len(floors) else python_tags(pythons)
        return tables

    def add_pythons(self, row: Json, files: list[ListedFile]) -> None:
        """Add the files' Pythons to a row. None is taken away, because a mirror may carry only some."""
        known = set(row["pythons"].split())
        if new := self._pythons_of(files) - known:
            row["pythons"] = python_tags(known | new)
        if known <= self._pythons_of(files) and (macos := self._macos_floors(files)):
            row["macos"] = macos

    def put_in_order(self) -> None:
        for platform in self.platforms:
            tables = {package: sorted(self.rows(package, platform), key=build_order) for package in self.index_packages}
            self.files[f"builds/{platform}"] = {
                name: _with_ordered_fields(rows) for name, rows in tables.items() if rows
            }
        for rows in (*self.files["companions"].values(), self.files["packages"]["triton"]):
            rows[:] = _with_ordered_fields(sorted(rows, key=lambda row: version(row["version"])))
        for rows in self.files["kernels"].values():
            rows.sort(key=kernel_order)


def kernel_order(row: Json) -> tuple[bool, Numbers]:
    """Return the key by which lists of kernels are sorted: wheels before conda's packages, the oldest series first."""
    return row["form"] == "conda", numbers(row["torch"])[:2]


def build_order(row: Json) -> tuple[Version, bool, str, str]:
    """Return the key by which builds are sorted: oldest first, and PyPI's before the index's."""
    return version(row["version"]), row["where"] != PYPI, row["variant"], row.get("label", "")


def directories_of(row: Json) -> list[str]:
    """Return the directories of PyTorch's index that hold a build, such as "cu124"."""
    prefix = f"{ROOT_DIRECTORY}/"
    return [place.removeprefix(prefix) for place in row["where"].split() if place.startswith(prefix)]


def _with_ordered_fields(rows: list[Json]) -> list[Json]:
    return [{field: row[field] for field in (*_FIELD_ORDER, *row) if field in row} for row in rows]
