"""What a route asks of torch and its companions on one machine, with all its lines taken together."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, specifier, version
from torchready.model.requirement import RequirementLine
from torchready.model.text import Span

_LABEL = re.compile(r"\+([^,]*)")


class MergedRequirement(NamedTuple):
    name: str
    specifier: str = ""
    lines: tuple[RequirementLine, ...] = ()
    via: RequirementLine | None = None
    """The line that pulls it in, when no line asks for it by name."""
    locked: bool = False
    """Its specifier comes from a lock file."""
    settled: bool = False
    """Its specifier is what a tool that locks has chosen for every platform."""

    @property
    def line(self) -> RequirementLine | None:
        """The line that decides the most."""
        versioned = [line for line in self.lines if line.url or exact_version(str(line.specifier))]
        return next(
            iter(versioned),
            self.via or next((line for line in self.lines if line.override or not line.constraint), None),
        )

    @property
    def span(self) -> Span | None:
        return self.line.span if self.line else None

    @property
    def url(self) -> str | None:
        return next((line.url for line in self.lines if line.url), None)

    @property
    def exact(self) -> str | None:
        return exact_version(self.specifier)

    @property
    def label(self) -> str:
        found = _LABEL.search(",".join(part for part in self.specifier.split(",") if part.startswith("==")))
        return found[1].lower() if found else ""

    @property
    def public_specifier(self) -> str:
        """The specifier without what it says about labels."""
        parts = [part for part in self.specifier.split(",") if not (part.startswith("!=") and "+" in part)]
        exact = [f"=={found}" if (found := exact_version(part)) else part for part in parts]
        return ",".join(exact)

    @property
    def floors(self) -> list[Version]:
        """The versions that the specifier asks for at least."""
        return self._named_with("==", "===", "~=", ">=", ">")

    @property
    def aim(self) -> Version | None:
        """The version that the specifier starts from, or its cap if it has nothing else."""
        return max(self.floors, default=None) or min(self._named_with("<", "<="), default=None)

    def _named_with(self, *operators: str) -> list[Version]:
        named = []
        for part in specifier(self.specifier):
            if part.operator in operators:
                try:
                    named.append(version(version(part.version.removesuffix(".*")).public))
                except InvalidVersion:
                    continue
        return named

    def admits(self, full_version: str) -> bool:
        return satisfies(full_version, self.specifier)

    @property
    def is_published_range(self) -> bool:
        """Whether only a library's loose range asks for it."""
        lines = [*self.lines, *filter(None, [self.via])]
        return all(line.published for line in lines) and not any(
            exact_version(str(line.specifier)) for line in self.lines
        )

    def __str__(self) -> str:
        if self.settled:
            return f"{self.name} {self.specifier.removeprefix('==')} (the one that is chosen for all platforms)"
        return f"{self.name}{self.specifier}{' (as locked)' if self.locked else ''}"


def exact_version(specifiers: str) -> str | None:
    """The one release, without its label, that `specifiers` admits."""
    for part in specifier(specifiers):
        if part.operator in ("==", "===") and not part.version.endswith("*"):
            try:
                return version(part.version).public
            except InvalidVersion:
                return None
    return None


def active_lines(lines: Sequence[RequirementLine], target: Target) -> list[RequirementLine]:
    dropped = overridden_away(lines, target)
    return [line for line in lines if target.applies(line.marker) and line.name not in dropped]


def overridden_away(lines: Sequence[RequirementLine], target: Target) -> set[str]:
    """An override whose marker does not hold takes its package out, whoever asks for it."""
    overrides = [line for line in lines if line.override]
    return {line.name for line in overrides} - {line.name for line in overrides if target.applies(line.marker)}


def merged_requirement(
    name: str, lines: Iterable[RequirementLine], via: RequirementLine | None = None
) -> MergedRequirement:
    own = tuple(line for line in lines if line.name == name)
    deciding = tuple(line for line in own if line.override) or own
    specifiers = ",".join(filter(None, dict.fromkeys(str(line.specifier) for line in deciding)))
    return MergedRequirement(name, specifiers, deciding, None if any(not line.constraint for line in own) else via)


def merge_requirements(
    lines: list[RequirementLine],
    matrix: Matrix,
    pulled_by_lock: Mapping[str, RequirementLine],
    *,
    follows_dependencies: bool,
) -> dict[str, MergedRequirement]:
    """From the active pins, in the order of the file, with torch first."""
    listed = [line for line in lines if not line.constraint]
    reasons: dict[str, RequirementLine] = {line.name: line for line in listed if line.name in matrix.family}
    for line in sorted(listed, key=lambda line: line.name not in matrix.family) if follows_dependencies else ():
        pulled = ["torch"] if matrix.companions.requires_torch(line.name) else []
        for name in pulled or matrix.packages.pulled_in_by(line.name, line.extras):
            reasons.setdefault(name, line)
    for name, line in pulled_by_lock.items():
        reasons.setdefault(name, line)
    if "torch" not in reasons:
        return {}
    return {
        name: merged_requirement(name, lines, reasons[name])
        for name in sorted(reasons, key=lambda name: name != "torch")
    }
