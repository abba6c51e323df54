"""The files in published/: which requirements they keep, how their rows are written, and what follows from them."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache
from itertools import groupby

from packaging.requirements import Requirement

from torchready.actions.update.published_release import required_name
from torchready.backends.target import Target, platform_target
from torchready.matrix.matrix import Matrix
from torchready.matrix.published import ReleaseGroup
from torchready.matrix.values import Json, matches, version
from torchready.model.machine import Python

Releases = Callable[[str], tuple[ReleaseGroup, ...]]
"""Gives a package's releases, newest first."""

_GPU_LIBRARIES = "triton pytorch-triton* nvidia-cu* nvidia-nccl-* nvidia-nv* cuda-*"
_EXTRA = re.compile(r'extra == "([^"]+)"')
_FOR_DEVELOPERS = "dev dev-* *-dev develop* test* *-test *-tests *-testing doc docs docs-* lint* quality typing ci"
_MAIN_PLATFORMS = ("linux-x86_64", "windows-x86_64", "macos-arm64")
# Markers for Pythons that are not out yet often leave a dependency out.
_USUAL_PYTHON = Python((3, 12))


def is_of_the_stack(name: str, matrix: Matrix) -> bool:
    """Tell whether a package bears on the GPU stack if it requires this one."""
    return name in matrix.family or matrix.packages.is_followed(name) or matches(name, _GPU_LIBRARIES)


def is_worth_keeping(text: str, matrix: Matrix, also: Collection[str] = ()) -> bool:
    """Tell whether a requirement goes into the data. One for the package's own developers, as in [test], does not."""
    name, extras = required_name(text), extras_in(text)
    if extras and all(matches(extra, _FOR_DEVELOPERS) for extra in extras):
        return False
    return name == "numpy" or name in also or is_of_the_stack(name, matrix)


def extras_in(text: str) -> list[str]:
    """Return the extras that a requirement's marker names."""
    return _EXTRA.findall(text)


def single_releases(groups: Iterable[ReleaseGroup]) -> dict[str, ReleaseGroup]:
    return {release: group._replace(versions=(release,)) for group in groups for release in group.versions}


def release_rows(releases: Iterable[ReleaseGroup]) -> list[Json]:
    """Write single releases as rows, oldest first. `matrix.published.release_groups` reads them."""
    rows = []
    before = ReleaseGroup(())
    oldest_first = sorted(releases, key=lambda release: version(release.versions[0]))
    for group, alike in groupby(oldest_first, key=lambda release: release._replace(versions=())):
        old = set(before.requires or ())
        new = old if group.requires is None else set(group.requires)
        row: Json = {"versions": " ".join(release.versions[0] for release in alike)}
        marks = {"unread": group.requires is None, "dynamic": group.evidence != "seen", "yanked": group.yanked}
        row |= {
            field: value
            for field, value in ({"adds": sorted(new - old), "drops": sorted(old - new)} | marks).items()
            if value
        }
        for field in ("requires_python", "wheels", "sdist"):
            if getattr(group, field) != getattr(before, field):
                row[field] = getattr(group, field)
        rows.append(row)
        before = group._replace(requires=tuple(new))
    return rows


class PulledIn:
    """Works out which of torch, torchvision and torchaudio come with a package's newest release."""

    def __init__(self, releases: Releases, matrix: Matrix) -> None:
        self._releases = releases
        self._matrix = matrix

    def by(self, name: str, extra: str = "") -> str:
        """Return the names that come on every main platform on which the package can be installed."""
        newest = self._newest(name)
        platforms = [platform for platform in _MAIN_PLATFORMS if newest and platform in newest.wheels]
        reached = [
            self._reached(name, extra, platform_target(platform, _USUAL_PYTHON))
            for platform in platforms or _MAIN_PLATFORMS
        ]
        return " ".join(
            one for one in self._matrix.packages.with_index_builds if all(one in names for names in reached)
        )

    def by_extras(self, name: str) -> Mapping[str, str]:
        """Return what each extra brings, where that is more than the package does without it."""
        newest, always = self._newest(name), self.by(name)
        extras = sorted({extra for text in (newest and newest.requires) or () for extra in extras_in(text)})
        return {extra: names for extra in extras if (names := self.by(name, extra)) != always}

    def _reached(self, name: str, extra: str, target: Target) -> set[str]:
        seen, waiting = set(), [(name, extra)]
        while waiting:
            name, extra = step = waiting.pop()
            if step in seen:
                continue
            seen.add(step)
            if name in self._matrix.family:
                waiting += [(other, "") for other in self._matrix.packages[name].pulls_in()]
            newest = self._newest(name)
            for requirement in map(parsed, (newest and newest.requires) or ()):
                if target.applies(requirement.marker, extra):
                    waiting += [(requirement.name, wanted) for wanted in requirement.extras or [""]]
        return {name for name, _ in seen}

    def _newest(self, name: str) -> ReleaseGroup | None:
        return next((group for group in self._releases(name) if not group.yanked and group.requires is not None), None)


@lru_cache(maxsize=4096)
def parsed(text: str) -> Requirement:
    return Requirement(text)
