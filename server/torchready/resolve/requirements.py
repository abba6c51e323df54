"""What a route asks of torch and its companions on one machine, with all its lines taken together."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, specifier, version
from torchready.model.requirement import Pin
from torchready.model.text import Span
from torchready.resolve.target import Target

_LABEL = re.compile(r"\+([^,]*)")


class Want(NamedTuple):
    name: str
    specifier: str = ""
    pins: tuple[Pin, ...] = ()
    via: Pin | None = None
    """The line that pulls it in, when no line asks for it by name."""
    locked: bool = False
    """Its specifier comes from a lock file."""
    settled: bool = False
    """Its specifier is what a tool that locks has chosen for every platform."""

    @property
    def pin(self) -> Pin | None:
        """The line that decides the most."""
        versioned = [pin for pin in self.pins if pin.url or exact_version(str(pin.specifier))]
        return next(
            iter(versioned), self.via or next((pin for pin in self.pins if pin.override or not pin.constraint), None)
        )

    @property
    def span(self) -> Span | None:
        return self.pin.span if self.pin else None

    @property
    def url(self) -> str | None:
        return next((pin.url for pin in self.pins if pin.url), None)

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
        pins = [*self.pins, *filter(None, [self.via])]
        return all(pin.published for pin in pins) and not any(exact_version(str(pin.specifier)) for pin in self.pins)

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


def active_pins(pins: Sequence[Pin], target: Target) -> list[Pin]:
    dropped = overridden_away(pins, target)
    return [pin for pin in pins if target.applies(pin.marker) and pin.name not in dropped]


def overridden_away(pins: Sequence[Pin], target: Target) -> set[str]:
    """An override whose marker does not hold takes its package out, whoever asks for it."""
    overrides = [pin for pin in pins if pin.override]
    return {pin.name for pin in overrides} - {pin.name for pin in overrides if target.applies(pin.marker)}


def want_for(name: str, pins: Iterable[Pin], via: Pin | None = None) -> Want:
    own = tuple(pin for pin in pins if pin.name == name)
    deciding = tuple(pin for pin in own if pin.override) or own
    specifiers = ",".join(filter(None, dict.fromkeys(str(pin.specifier) for pin in deciding)))
    return Want(name, specifiers, deciding, None if any(not pin.constraint for pin in own) else via)


def wants_of(
    pins: list[Pin], matrix: Matrix, pulled_by_lock: Mapping[str, Pin], *, follows_dependencies: bool
) -> dict[str, Want]:
    """From the active pins, in the order of the file, with torch first."""
    listed = [pin for pin in pins if not pin.constraint]
    reasons: dict[str, Pin] = {pin.name: pin for pin in listed if pin.name in matrix.family}
    for pin in sorted(listed, key=lambda pin: pin.name not in matrix.family) if follows_dependencies else ():
        pulled = ["torch"] if matrix.companions.requires_torch(pin.name) else []
        for name in pulled or matrix.packages.pulled_in_by(pin.name, pin.extras):
            reasons.setdefault(name, pin)
    for name, pin in pulled_by_lock.items():
        reasons.setdefault(name, pin)
    if "torch" not in reasons:
        return {}
    return {name: want_for(name, pins, reasons[name]) for name in sorted(reasons, key=lambda name: name != "torch")}
