"""The data files that an update rewrites, while it works on them."""

from collections.abc import Iterable, Iterator
from copy import deepcopy

from packaging.version import Version

from torchready.actions.update.pages import File
from torchready.actions.update.wheel_names import ANY, python_order, python_tags
from torchready.matrix.builds import PYPI, ROOT_DIRECTORY
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import Json, version
from torchready.model.numbers import dotted

FROM_INDEX, FROM_PYPI, FROM_EARLIER = "update-index", "update-pypi", "update-guess"
SOURCES = {
    FROM_INDEX: "File names on PyTorch's index or a mirror of it, read by `torchready matrix update`",
    FROM_PYPI: "PyPI's file lists, with the metadata and version.py of wheels, read by `torchready matrix update`",
    FROM_EARLIER: "Not observed: `torchready matrix update` took the release to be like the one before it",
}
_FIELD_ORDER = (
    *("version", "variant", "label", "pythons", "where", "glibc", "size_mb"),
    *("requires", "works_with", "requires_python", "cuda_match", "any_torch_on", "wheels", "sdist"),
    *("torch", "yanked", "evidence", "source"),
)


class MatrixDraft:
    def __init__(self, base: Matrix) -> None:
        self.base = base
        self.tracked = base.tracked
        self.platforms = (ANY, *base.platforms)
        names = ["meta", "sources", "indexes", "companions", "packages", *(f"builds/{one}" for one in self.platforms)]
        self.files: dict[str, Json] = {name: deepcopy(base.data(name)) for name in names}
        self.notes: list[str] = []
        """What the user should know about the result, in sentences."""

    def rows(self, package: str, platform: str) -> list[Json]:
        """The table itself, to be changed in place."""
        table: list[Json] = self.files[f"builds/{platform}"].setdefault(package, [])
        return table

    def every_row(self, package: str) -> Iterator[tuple[str, Json]]:
        return ((platform, row) for platform in self.platforms for row in self.rows(package, platform))

    def pairings(self, package: str) -> list[Json]:
        table: list[Json] = self.files["companions"][package]
        return table

    def releases(self, package: str) -> list[Version]:
        """Oldest first."""
        return sorted({version(row["version"]) for _, row in self.every_row(package)})

    def complete_through(self, package: str) -> Version:
        return version(self.files["meta"]["complete_through"][package])

    def carry_over(self, stored: Matrix) -> None:
        """Takes from an earlier update what the base cannot know. The rest stays, with any corrections it has had."""
        for package in self.tracked:
            complete = self.complete_through(package)
            for platform in self.platforms:
                later = stored.data(f"builds/{platform}").get(package, [])
                rows = self.rows(package, platform)
                rows[:] = [row for row in rows if version(row["version"]) <= complete]
                rows += [deepcopy(row) for row in later if version(row["version"]) > complete]
            self.files["meta"]["complete_through"][package] = str(max(complete, stored.complete_through(package)))
        for package in self.base.companions.names:
            known = {row["version"] for row in self.pairings(package)}
            later = stored.data("companions")[package]
            self.pairings(package).extend(deepcopy(row) for row in later if row["version"] not in known)
        for row in stored.data("packages")["triton"]:
            for torch in row["torch"].split():
                self.pair_triton(row["version"], torch)

    def pair_triton(self, triton: str, torch: str) -> None:
        rows = self.files["packages"]["triton"]
        if any(torch in row["torch"].split() for row in rows):
            return
        if row := next((row for row in rows if row["version"] == triton), None):
            row["torch"] = " ".join(sorted([*row["torch"].split(), torch], key=version))
        else:
            rows.append({"version": triton, "torch": torch, "evidence": "seen", "source": FROM_PYPI})

    def pythons(self, files: Iterable[File]) -> set[str]:
        """torch has no row among the companions to hold an abi3 wheel's floor, so its Pythons are spelt out."""
        tags: set[str] = set()
        for _, name in files:
            if name.package == "torch" and name.stable_abi_from:
                known = {tag for _, row in self.every_row("torch") for tag in row["pythons"].split() if tag[-1] != "t"}
                floor = python_order(name.stable_abi_from)
                tags |= {name.stable_abi_from, *(tag for tag in known if tag[0] == "c" and python_order(tag) > floor)}
            else:
                tags |= name.pythons
        return tags

    def described(self, files: list[File]) -> Json:
        """The fields of a build's row that its files' names give."""
        floors = [file.name.glibc for file in files if file.name.glibc]
        glibc = {"glibc": dotted(min(floors))} if floors else {}
        return {"version": str(files[0].name.version), "pythons": python_tags(self.pythons(files)), **glibc}

    def add_pythons(self, row: Json, files: list[File]) -> None:
        """None is taken away, because a mirror may carry only some."""
        if not (tags := self.pythons(files)) <= set(row["pythons"].split()):
            row["pythons"] = python_tags([*row["pythons"].split(), *tags])

    def put_in_order(self) -> None:
        for platform in self.platforms:
            tables = {package: sorted(self.rows(package, platform), key=build_order) for package in self.tracked}
            self.files[f"builds/{platform}"] = {
                name: _with_ordered_fields(rows) for name, rows in tables.items() if rows
            }
        for rows in (*self.files["companions"].values(), self.files["packages"]["triton"]):
            rows[:] = _with_ordered_fields(sorted(rows, key=lambda row: version(row["version"])))


def build_order(row: Json) -> tuple[Version, bool, str, str]:
    return version(row["version"]), row["where"] != PYPI, row["variant"], row.get("label", "")


def directories_of(row: Json) -> list[str]:
    prefix = f"{ROOT_DIRECTORY}/"
    return [place.removeprefix(prefix) for place in row["where"].split() if place.startswith(prefix)]


def _with_ordered_fields(rows: list[Json]) -> list[Json]:
    return [{field: row[field] for field in (*_FIELD_ORDER, *row) if field in row} for row in rows]
