"""What an update changed, as data and in a few lines."""

from collections.abc import Iterator
from typing import NamedTuple

from torchready.actions.update.bookkeeping import known_gaps
from torchready.actions.update.draft import FROM_WHEEL
from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import version
from torchready.rules.messages import listed


class BuildCounts(NamedTuple):
    """How many builds of torch and its companions an update changed."""

    added: int
    confirmed: int
    revised: int
    dropped: int


class MatrixChanges(NamedTuple):
    """What the data says after an update that it did not say before."""

    date: str
    new_releases: dict[str, list[str]]
    """Of torch and its companions, by package."""
    other_packages: list[str]
    """Those outside torch's family that have a new release."""
    new_directories: list[str]
    builds: BuildCounts
    complete_through: dict[str, str]
    kernels_read: list[str]
    kernels_unknown: list[str]


class MatrixUpdate(NamedTuple):
    """The result of `matrix update`."""

    changes: MatrixChanges
    notes: list[str]
    paths: list[str]
    """The files that were written."""


def changes_between(before: Matrix, after: Matrix) -> MatrixChanges:
    new = {package: _releases(after, package) - _releases(before, package) for package in after.family}
    followed = [name for name in after.data("packages")["pulls_in"] if name not in after.family]
    return MatrixChanges(
        date=after.date,
        new_releases={package: sorted(releases, key=version) for package, releases in new.items() if releases},
        other_packages=[name for name in followed if _published(after, name) - _published(before, name)],
        new_directories=[name for name in after.indexes.directories if name not in before.indexes.directories],
        builds=_count_builds(before, after),
        complete_through={name: str(after.complete_through(name)) for name in after.packages.with_index_builds},
        kernels_read=sorted(_read_for_kernels(after) - _read_for_kernels(before), key=version),
        kernels_unknown=sorted(_without_kernels(after) - _without_kernels(before), key=version),
    )


def describe_update(update: MatrixUpdate) -> Iterator[str]:
    changes = update.changes
    for package, releases in changes.new_releases.items():
        yield f"New releases of {package}: {', '.join(releases)}"
    if changes.other_packages:
        yield f"New releases of other packages: {', '.join(changes.other_packages)}"
    if changes.new_directories:
        yield f"New directories on PyTorch's index: {', '.join(changes.new_directories)}"
    yield _describe_builds(changes.builds)
    yield f"Complete up to {listed(f'{name} {release}' for name, release in changes.complete_through.items())}."
    if changes.kernels_read:
        yield f"Read the kernels of torch {listed(changes.kernels_read)}."
    if unknown := changes.kernels_unknown:
        gap = "not all known" if set(changes.kernels_read) & set(unknown) else "not known"
        names = listed(unknown)
        yield f"The kernels of torch {names} are {gap}, so there is no verdict on whether a GPU can run them."
    yield from update.notes


def _count_builds(before: Matrix, after: Matrix) -> BuildCounts:
    old_builds, new_builds = _builds(before), _builds(after)
    kept = [(old_builds[key], new_builds[key]) for key in old_builds.keys() & new_builds.keys()]
    return BuildCounts(
        added=len(new_builds) - len(kept),
        confirmed=sum(old.evidence != "seen" and new.evidence == "seen" for old, new in kept),
        revised=sum(old != new and old.evidence == new.evidence for old, new in kept),
        dropped=len(old_builds) - len(kept),
    )


def _describe_builds(counts: BuildCounts) -> str:
    if not any(counts):
        return "No build of torch, torchvision or torchaudio has changed."
    words = ("added", "confirmed", "revised", "dropped as wrong guesses")
    return f"Builds: {', '.join(f'{count} {what}' for count, what in zip(counts, words, strict=True) if count)}"


def _releases(matrix: Matrix, package: str) -> set[str]:
    if package != "torch":
        return set(matrix.packages[package].paired_versions)
    return {release for platform in matrix.platforms for release in matrix.builds(package, platform).releases}


def _published(matrix: Matrix, package: str) -> set[str]:
    return {release for group in matrix.packages[package].published for release in group.versions}


def _builds(matrix: Matrix) -> dict[tuple[object, ...], Build]:
    """Return every build, under a key that stays the same when an update confirms or revises it."""
    return {
        (package, platform, build.full_version, build.where): build
        for package in matrix.packages.with_index_builds
        for platform in matrix.platforms
        for build in matrix.builds(package, platform).all()
    }


def _read_for_kernels(matrix: Matrix) -> set[str]:
    rows = [row for platform_rows in matrix.data("kernels").values() for row in platform_rows]
    return {f"{row['torch']}+{row['variant']}" for row in rows if row["source"] == FROM_WHEEL}


def _without_kernels(matrix: Matrix) -> set[str]:
    return {build for builds in known_gaps(matrix)["kernels"].values() for build in builds.split()}
