"""The table of combinations that are known to fail, and whether a row holds for a set-up."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from torchready.matrix.matrix import Matrix
from torchready.matrix.values import Json, satisfies
from torchready.model.finding import Severity
from torchready.model.machine import Gpu
from torchready.model.numbers import Numbers, dotted


class Setup(NamedTuple):
    """What the conditions are tested against. None is unknown, and then no condition on it holds."""

    os: str
    arch: str
    python: Numbers | None
    gpus: tuple[Gpu, ...]
    cuda: Numbers | None
    toolkit: Numbers | None
    """The machine's, where something that is yet to be built would use it."""
    channel: str | None
    """The conda channel of torch, or "none" for a wheel."""
    fresh: bool
    libraries: frozenset[str]
    has: Callable[[str], bool]
    release_of: Callable[[str], str | None]
    label_of: Callable[[str], str]
    compiles: Callable[[], bool]


class KnownIssue:
    """A row. Nothing is parsed until it is asked about, because every check goes through all of them."""

    def __init__(self, row: Json) -> None:
        self._row = row
        self.name: str = row["name"]
        self.severity: Severity = row["severity"]
        self.packages: Mapping[str, str] = row["when"]["packages"]
        self.remedy: str = row["remedy"]
        self.fix: Mapping[str, str] = row.get("fix", {})
        self.patch: Mapping[str, str] | None = row.get("patch")
        self.source: str = row["source"]

    def holds(self, setup: Setup) -> bool:
        when = self._row["when"]
        if not all(map(setup.has, self.packages)) or any(map(setup.has, when.get("without", ()))):
            return False
        if when.get("without_library") in setup.libraries:
            return False
        if any(key in when and when[key] != getattr(setup, key) for key in ("os", "arch", "channel", "fresh")):
            return False
        for key in ("python", "cuda", "toolkit"):
            if key in when and not _within(getattr(setup, key), when[key]):
                return False
        if "capability" in when and not self.affected(setup.gpus):
            return False
        for name, wanted in self.packages.items():
            if wanted and not ((release := setup.release_of(name)) and satisfies(release, wanted)):
                return False
        if "other_torch_in_label" in when and not self.other_torch(setup):
            return False
        return "compiles" not in when or setup.compiles()

    def other_torch(self, setup: Setup) -> str | None:
        """The series of torch that the first package's label names, where that is not the one that it meets."""
        pattern, torch = self._row["when"].get("other_torch_in_label"), setup.release_of("torch")
        found = re.search(pattern, setup.label_of(next(iter(self.packages)))) if pattern and torch else None
        series = f"{found[1]}.{found[2]}" if found else None
        return series if series and torch and not satisfies(torch, f"=={series}.*") else None

    def affected(self, gpus: tuple[Gpu, ...]) -> list[Gpu]:
        return [gpu for gpu in gpus if _within(gpu.capability, self._row["when"].get("capability", ""))]

    def fact(self, values: Mapping[str, str]) -> str:
        return re.sub(r"\{([\w-]+)\}", lambda found: values.get(found[1], found[1]), self._row["fact"])

    def is_told_by(self, text: str) -> bool:
        """`text` has every run of white space as one space."""
        return re.search(self._row["error"], text, re.IGNORECASE) is not None


def known_issues(matrix: Matrix) -> Iterator[KnownIssue]:
    return map(KnownIssue, matrix.data("known-issues")["issues"])


def newest_release(matrix: Matrix, package: str) -> str | None:
    newest: str | None = _package(matrix, package).get("newest")
    return newest


def brought_by(matrix: Matrix, package: str) -> list[str]:
    return list(_package(matrix, package).get("brought_by", ()))


def source_of(matrix: Matrix, issue: KnownIssue) -> str:
    source = matrix.data("known-issues")["sources"][issue.source.split()[0]]
    return str(source.get("location", source["what"]))


def _package(matrix: Matrix, name: str) -> Json:
    return next((row for row in matrix.data("known-issues")["packages"] if row["name"] == name), {})


def _within(value: Numbers | None, specifier: str) -> bool:
    return value is not None and satisfies(dotted(value), specifier)
