"""Parsing that many rows share, done once for each distinct text."""

from functools import lru_cache
from typing import Any, Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version

Json = Any
Evidence = Literal["seen", "reported", "inferred", "recalled"]


def is_doubtful(evidence: Evidence | None) -> bool:
    """Tell whether a fact was concluded or remembered, and never observed."""
    return evidence in ("inferred", "recalled")


@lru_cache(maxsize=4096)
def version(text: str) -> Version:
    return Version(text)


@lru_cache(maxsize=1024)
def specifier(text: str) -> SpecifierSet:
    return SpecifierSet(text)


@lru_cache(maxsize=16384)
def satisfies(version_text: str, specifier_text: str) -> bool:
    """Tell whether a specifier admits a version, which may be a pre-release."""
    return specifier(specifier_text).contains(version(version_text), prereleases=True)


def series(release: Version) -> tuple[int, int]:
    """Return the major and minor version: (2, 5) for 2.5.1."""
    return release.major, release.minor


@lru_cache(maxsize=8192)
def matches(name: str, patterns: str) -> bool:
    """Tell whether a name matches one of the patterns, which are separated by spaces and may each hold one `*`."""
    for pattern in patterns.split():
        start, star, end = pattern.partition("*")
        if name == pattern or (star and name.startswith(start) and name[len(start) :].endswith(end)):
            return True
    return False
