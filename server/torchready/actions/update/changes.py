"""What an update changed, in a few lines."""

from collections.abc import Iterator

from torchready.actions.update.bookkeeping import known_gaps
from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import version
from torchready.rules.messages import listed


def describe_changes(before: Matrix, after: Matrix) -> Iterator[str]:
    for package in after.family:
        if new := sorted(_releases(after, package) - _releases(before, package), key=version):
            yield f"New releases of {package}: {', '.join(new)}"
    if directories := [name for name in after.indexes.directories if name not in before.indexes.directories]:
        yield f"New directories on PyTorch's index: {', '.join(directories)}"
    old, now = _builds(before), _builds(after)
    kept = old.keys() & now.keys()
    counts = {
        "added": len(now) - len(kept),
        "confirmed": sum(old[key].evidence != "seen" == now[key].evidence for key in kept),
        "revised": sum(old[key] != now[key] and old[key].evidence == now[key].evidence for key in kept),
        "dropped as wrong guesses": len(old) - len(kept),
    }
    if any(counts.values()):
        yield f"Builds: {', '.join(f'{count} {what}' for what, count in counts.items() if count)}"
    else:
        yield "No build of torch, torchvision or torchaudio has changed."
    yield f"Complete up to {listed(f'{name} {after.complete_through(name)}' for name in after.tracked)}."
    if unknown := _without_kernels(after) - _without_kernels(before):
        names = listed(sorted(unknown, key=version))
        yield f"The kernels of torch {names} are not known, so there is no verdict on whether a GPU can run them."


def _releases(matrix: Matrix, package: str) -> set[str]:
    if package != "torch":
        return set(matrix.companions.releases(package))
    return {release for platform in matrix.platforms for release in matrix.builds(package, platform).releases}


def _builds(matrix: Matrix) -> dict[tuple[object, ...], Build]:
    return {
        (package, platform, build.full_version, build.where): build
        for package in matrix.tracked
        for platform in matrix.platforms
        for build in matrix.builds(package, platform).all()
    }


def _without_kernels(matrix: Matrix) -> set[str]:
    return set(" ".join(known_gaps(matrix)["kernels"].values()).split())
