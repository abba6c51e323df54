"""Facts about the packages that surround torch in a requirements file."""

from collections.abc import Iterable
from typing import NamedTuple

from packaging.version import Version

from torchready.matrix.builds import Build
from torchready.matrix.values import Json, satisfies, version
from torchready.model.numbers import Numbers, dotted, numbers


class Dependency(NamedTuple):
    """A package that a build of torch requires."""

    name: str
    specifier: str
    """Empty where the version is not known."""
    index_only: bool
    """PyPI lacks it, and only PyTorch's index has it."""

    def __str__(self) -> str:
        return f"{self.name}{self.specifier}"


class Packages:
    def __init__(self, data: Json) -> None:
        self._data = data
        self._pullers = {row["name"]: row for row in data["pull_in_torch"]}
        self.misnamed: dict[str, str] = {row["name"]: row["meant"] for row in data["misnamed"]}
        self.pin_companions: list[str] = data["pin_companions"]["names"].split()
        """These ask for the torchvision and torchaudio that belong to their torch."""
        self.needed_by_torch: frozenset[str] = frozenset(row["name"] for row in data["needed_by_torch"])
        self.first_torch_with_mps = version(data["mps"]["first_torch"])
        self.first_python_with_numpy2: Numbers = numbers(data["numpy2"]["first_python"])

    def pulled_in_by(self, name: str, extras: Iterable[str]) -> list[str]:
        row = self._pullers.get(name)
        if row is None or ("extra" in row and row["extra"] not in extras):
            return []
        return str(row["pulls"]).split()

    def systems_of(self, name: str, release: str | None = None) -> list[str] | None:
        """The only systems that have the package; None when no such limit is known."""
        for row in self._data["one_system_only"]:
            if _matches(name, row["names"]) and (
                "versions" not in row or (release and satisfies(release, row["versions"]))
            ):
                return str(row["systems"]).split()
        return None

    def is_pinned_by_torch(self, name: str, *, release_changes: bool) -> bool:
        """Whether torch asks for its own version of it, which changes with the variant or with the release."""
        row = self._data["pinned_by_torch"]
        return _matches(name, row["names"]) or (release_changes and _matches(name, row["by_release"]))

    def sits_on_cpu_torch(self, name: str) -> bool:
        return name in self._data["on_cpu_torch"]["names"].split()

    def newest_torch_on(self, date: str) -> str | None:
        """None for a date on which a release may have been out that is not listed."""
        dates: dict[str, str] = self._data["torch_released"]["dates"]
        earlier = [release for release, released in dates.items() if released <= date]
        return earlier[-1] if 0 < len(earlier) < len(dates) else None

    def triton_for(self, torch_release: str) -> str | None:
        return next((row["version"] for row in self._data["triton"] if torch_release in row["torch"].split()), None)

    def dependencies_of(self, torch: Build, platform: str, python: Numbers | None) -> list[Dependency]:
        """Those that can keep an installer from taking the build. With no `python`, those that every Python needs."""
        found = []
        for row in self._data["needed_by_torch"]:
            if platform not in row["platforms"].split() or not _matches(torch.variant, row["variants"]):
                continue
            if "python" in row and not (python and satisfies(dotted(python), row["python"])):
                continue
            if satisfies(torch.release, row["torch"]):
                release = self.triton_for(torch.release) if row["name"] == "triton" else None
                specifier = f"{'~=' if row.get('any_patch') else '=='}{release}" if release else ""
                found.append(Dependency(row["name"], specifier, row.get("index_only", False)))
        return found

    def first_torch_with_numpy2(self, system: str) -> Version:
        return version(self._data["numpy2"]["first_torch"][system])

    def versions_that_keep_numpy1(self, system: str) -> dict[str, str]:
        rows = self._data["keep_numpy1"]
        return {row["name"]: row["versions"] for row in rows if row.get("system", system) == system}


def _matches(name: str, patterns: str) -> bool:
    """Patterns are separated by spaces, and each may hold one `*`."""
    for pattern in patterns.split():
        start, star, end = pattern.partition("*")
        if name == pattern or (star and name.startswith(start) and name[len(start) :].endswith(end)):
            return True
    return False
