"""What an update changed, in a few lines."""

from collections.abc import Iterator

from torchready.actions.update.bookkeeping import known_gaps
from torchready.actions.update.draft import FROM_WHEEL
from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import version
from torchready.rules.messages import listed


def describe_changes(before: Matrix, after: Matrix) -> Iterator[str]:
    for package in after.family:
        if new := sorted(_releases(after, package) - _releases(before, package), key=version):
            yield f"New releases of {package}: {', '.join(new)}"
    followed = [name for name in after.data("packages")["pulls_in"] if name not in after.family]
    if with_new := [name for name in followed if _published(after, name) - _published(before, name)]:
        yield f"New releases of other packages: {', '.join(with_new)}"
    if directories := [name for name in after.indexes.directories if name not in before.indexes.directories]:
        yield f"New directories on PyTorch's index: {', '.join(directories)}"
    yield _describe_builds(before, after)
    complete = (f"{name} {after.complete_through(name)}" for name in after.packages.with_index_builds)
    yield f"Complete up to {listed(complete)}."
    if learnt := _read_for_kernels(after) - _read_for_kernels(before):
        yield f"Read the kernels of torch {listed(sorted(learnt, key=version))}."
    if unknown := _without_kernels(after) - _without_kernels(before):
        names = listed(sorted(unknown, key=version))
        gap = "not all known" if learnt & unknown else "not known"
        yield f"The kernels of torch {names} are {gap}, so there is no verdict on whether a GPU can run them."


def _describe_builds(before: Matrix, after: Matrix) -> str:
    old_builds, new_builds = _builds(before), _builds(after)
    kept = [(old_builds[key], new_builds[key]) for key in old_builds.keys() & new_builds.keys()]
    counts = {
        "added": len(new_builds) - len(kept),
        "confirmed": sum(old.evidence != "seen" and new.evidence == "seen" for old, new in kept),
        "revised": sum(old != new and old.evidence == new.evidence for old, new in kept),
        "dropped as wrong guesses": len(old_builds) - len(kept),
    }
    if not any(counts.values()):
        return "No build of torch, torchvision or torchaudio has changed."
    return f"Builds: {', '.join(f'{count} {what}' for what, count in counts.items() if count)}"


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
