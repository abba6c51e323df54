"""Packages that are built against one torch, and the torch that each release needs."""

from typing import Literal, NamedTuple

from torchready.matrix.builds import PYPI
from torchready.matrix.values import Evidence, Json, satisfies


class Pairing(NamedTuple):
    requires: str | None
    """The torch specifier that installers see. None when the wheel does not ask for torch at all."""
    works_with: str
    """The torch that it really needs; empty for any."""
    requires_python: str
    cuda_match: Literal["major", "minor"] | None
    """How much of its CUDA version must equal torch's, or it refuses to be imported."""
    evidence: Evidence

    def fits(self, torch_release: str) -> bool:
        return satisfies(torch_release, self.works_with)


class Companions:
    def __init__(self, data: Json) -> None:
        self._rows = {package: {row["version"]: row for row in rows} for package, rows in data.items()}
        self.names = tuple(data)

    def releases(self, package: str) -> list[str]:
        return list(self._rows.get(package, ()))

    def requires_torch(self, package: str) -> bool:
        """Whether installing its newest release brings torch too."""
        return package in self._rows and "requires" in next(reversed(self._rows[package].values()))

    def predates_torch_pin(self, package: str, release: str) -> bool:
        """Whether it dates from before the package named its torch, so that it only seems to suit a new one."""
        rows = list(self._rows[package].values())
        bound = ["==" in row.get("works_with", row.get("requires", "")) for row in rows]
        place = list(self._rows[package]).index(release)
        return not bound[place] and any(bound[place:])

    def pairing(self, package: str, release: str, platform: str) -> Pairing | None:
        row = self._rows.get(package, {}).get(release)
        if row is None:
            return None
        requires = "" if platform in row.get("any_torch_on", "") else row.get("requires")
        works_with = row.get("works_with", row.get("requires", ""))
        return Pairing(requires, works_with, row.get("requires_python", ""), row.get("cuda_match"), row["evidence"])

    def build_rows(self, package: str, platform: str) -> list[Json]:
        """PyPI's files of a companion whose builds on the PyTorch index are not tracked."""
        rows = []
        for release, row in self._rows[package].items():
            shared = {"version": release, "variant": "any", "where": PYPI, "evidence": "seen", "source": "pypi"}
            shared["yanked"] = row.get("yanked", False)
            if pythons := " ".join(filter(None, (row["wheels"].get(platform), row["wheels"].get("any")))):
                rows.append({**shared, "pythons": pythons})
            if row.get("sdist"):
                rows.append({**shared, "pythons": "py3", "from_source": True})
        return rows
