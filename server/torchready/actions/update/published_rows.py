"""The files in published/: which requirements they keep, how their rows are written, and what follows from them."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import groupby

from packaging.requirements import Requirement

from torchready.actions.update.draft import FROM_PYPI
from torchready.backends.target import Target, platform_target
from torchready.matrix.matrix import Matrix
from torchready.matrix.packages import GPU_LIBRARIES
from torchready.matrix.published import ReleaseGroup, release_groups
from torchready.matrix.values import Json, matches, version
from torchready.model.machine import Python

Releases = Callable[[str], tuple[ReleaseGroup, ...]]
"""Gives a package's releases, newest first."""

_EXTRA = re.compile(r'extra == "([^"]+)"')
_FOR_DEVELOPERS = "dev dev-* *-dev develop* test* *-test *-tests *-testing doc docs docs-* lint* quality typing ci"
_GPU_PLATFORMS = ("linux-x86_64", "windows-x86_64")
# Markers for Pythons that are not out yet often leave a dependency out.
_USUAL_PYTHON = Python((3, 12))


def _is_torchs(name: str, matrix: Matrix) -> bool:
    """Tell whether a package is of torch's family, or of the libraries that torch requires."""
    return name in matrix.family or name in matrix.packages.needed_by_torch or name.startswith(GPU_LIBRARIES)


def kept_part(release: ReleaseGroup, matrix: Matrix, also: Collection[str] = ()) -> ReleaseGroup:
    """Return a release with only its requirements on the GPU stack, on NumPy, and on the packages in `also`."""
    if release.requires is None:
        return release
    kept = []
    for text in release.requires:
        name, extras = _name_in(text), _extras_in(text)
        is_for_developers = bool(extras) and all(matches(extra, _FOR_DEVELOPERS) for extra in extras)
        is_required_anyway = bool(extras) and text.partition(";")[0] in release.requires
        if is_for_developers or is_required_anyway:
            continue
        if name == "numpy" or name in also or _is_torchs(name, matrix) or matrix.packages.is_followed(name):
            kept.append(text)
    return release._replace(requires=tuple(kept))


def required_anywhere(requires: Iterable[str], extras: Collection[str]) -> Iterator[Requirement]:
    """Yield the requirements that hold, with some extras, on any of the main platforms."""
    targets = [platform_target(platform, _USUAL_PYTHON) for platform in (*_GPU_PLATFORMS, "macos-arm64")]
    for requirement in map(_parsed, requires):
        if any(target.applies(requirement.marker, extra) for target in targets for extra in ("", *extras)):
            yield requirement


@lru_cache(maxsize=4096)
def _extras_in(text: str) -> list[str]:
    """Return the extras that a requirement's marker names."""
    return _EXTRA.findall(text)


def _name_in(text: str) -> str:
    return re.split(r"[^\w.-]", text, maxsplit=1)[0]


def with_dependents(changed: Collection[str], names: Collection[str], matrix: Matrix) -> set[str]:
    """Add each of the `names` that requires one of the `changed` packages, since what it pulls in may change too."""
    needs = {name: set(map(_name_in, _newest(matrix.packages[name].published).requires or ())) for name in names}
    reached = set(changed)
    while more := {name for name in names if name not in reached and needs[name] & reached}:
        reached |= more
    return reached


def published_files(
    changed: Mapping[str, Mapping[str, ReleaseGroup]], omitting: Collection[str], matrix: Matrix
) -> tuple[dict[str, Json], dict[str, str]]:
    """Return the files of packages, from their single releases, and their entries for `pulls_in` in packages.json.

    `omitting` are those of which the index has older releases.
    """
    rows = {name: _release_rows(releases.values()) for name, releases in changed.items()}
    groups = {name: release_groups(own) for name, own in rows.items()}

    def releases(name: str) -> tuple[ReleaseGroup, ...]:
        return groups.get(name) or matrix.packages[name].published

    files, pulls_in = {}, {}
    for name in rows:
        pulls_in[name] = _pulled_in(name, (), releases, matrix)
        extras = sorted({extra for text in _newest(groups[name]).requires or () for extra in _extras_in(text)})
        by_extra = {extra: _pulled_in(name, [extra], releases, matrix) for extra in extras}
        file = {
            "omits_old": name in omitting or matrix.packages[name].omits_old_releases,
            "releases": rows[name],
            "extras_pull_in": {extra: names for extra, names in by_extra.items() if names != pulls_in[name]},
        }
        files[f"published/{name}"] = {"evidence": "seen", "source": FROM_PYPI, **_without_empty(file)}
    return files, pulls_in


def _without_empty(fields: Json) -> Json:
    return {field: value for field, value in fields.items() if value}


def _release_rows(releases: Iterable[ReleaseGroup]) -> list[Json]:
    """Write single releases as rows, oldest first. `matrix.published.release_groups` reads them."""
    rows = []
    before = ReleaseGroup(())
    oldest_first = sorted(releases, key=lambda release: version(release.versions[0]))
    for group, alike in groupby(oldest_first, key=lambda release: release._replace(versions=())):
        old = set(before.requires or ())
        new = old if group.requires is None else set(group.requires)
        row: Json = {"versions": " ".join(release.versions[0] for release in alike)}
        marks = {"unread": group.requires is None, "dynamic": group.evidence != "seen", "yanked": group.yanked}
        row |= _without_empty({"adds": sorted(new - old), "drops": sorted(old - new), **marks})
        for field in ("requires_python", "wheels", "sdist"):
            if getattr(group, field) != getattr(before, field):
                row[field] = getattr(group, field)
        rows.append(row)
        before = group._replace(requires=tuple(new))
    return rows


def _pulled_in(name: str, extras: Collection[str], releases: Releases, matrix: Matrix) -> str:
    """Return which of torch, torchvision and torchaudio come on Linux and Windows, or on the one that has wheels."""
    platforms = [platform for platform in _GPU_PLATFORMS if platform in _newest(releases(name)).wheels]
    targets = [platform_target(platform, _USUAL_PYTHON) for platform in platforms or _GPU_PLATFORMS]
    reached = set.intersection(*(_reached(name, extras, target, releases, matrix) for target in targets))
    return " ".join(package for package in matrix.packages.with_index_builds if package in reached)


def brings_gpu_code(name: str, extras: Collection[str], matrix: Matrix) -> bool:
    """Tell whether a package is, or is known to require, torch or a GPU runtime, as transformers[torch] does."""
    packages = matrix.packages
    for platform in _GPU_PLATFORMS:
        target = platform_target(platform, _USUAL_PYTHON)
        for other in _reached(name, extras, target, lambda name: packages[name].published, matrix):
            if packages.has_gpu_code(other) or _is_torchs(other, matrix):
                return True
    return False


def _reached(name: str, extras: Iterable[str], target: Target, releases: Releases, matrix: Matrix) -> set[str]:
    """Return a package and all that it requires, however indirectly, taking the newest release of each."""
    seen, waiting = set(), [(name, extra) for extra in ("", *extras)]
    while waiting:
        name, extra = step = waiting.pop()
        if step in seen:
            continue
        seen.add(step)
        if name in matrix.family:
            waiting += [(other, "") for other in matrix.packages[name].pulls_in()]
        # Markers are slow to evaluate, and unsloth has hundreds of extras.
        texts = [text for text in _newest(releases(name)).requires or () if extra in (_extras_in(text) or [""])]
        for requirement in map(_parsed, texts):
            if target.applies(requirement.marker, extra):
                waiting += [(requirement.name, wanted) for wanted in ("", *requirement.extras)]
    return {name for name, _ in seen}


def _newest(groups: Iterable[ReleaseGroup]) -> ReleaseGroup:
    return next((group for group in groups if not group.yanked and group.requires is not None), ReleaseGroup(()))


@lru_cache(maxsize=4096)
def _parsed(text: str) -> Requirement:
    return Requirement(text)
