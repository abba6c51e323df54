"""Why no wheel can be installed for a package, or why that cannot be told."""

from typing import Literal, NamedTuple

from torchready.matrix.builds import ROOT_DIRECTORY, Build
from torchready.matrix.values import series, version
from torchready.model.urls import file_name, host_and_path, redacted
from torchready.model.variant import accelerator, cuda_version
from torchready.resolve.candidates import CandidateFinder, python_takes
from torchready.resolve.requirements import MergedRequirement

FailureKind = Literal[
    "no-such-build", "python-unsupported", "libc-unsupported", "missing-index", "wrong-index", "conflict"
]
INSTALL_FAILURES: tuple[FailureKind, ...] = (
    "no-such-build",
    "python-unsupported",
    "libc-unsupported",
    "missing-index",
    "wrong-index",
)
"""Each is the name of its rule."""
PRECEDENCE = (*INSTALL_FAILURES, "conflict")


class ResolutionFailure(NamedTuple):
    kind: FailureKind
    requirement: MergedRequirement
    builds: tuple[Build, ...] = ()
    """The builds that came closest."""
    certain: bool = True
    wheel_for: str = ""
    """The platform tag of a named wheel that is for another platform."""
    cause: str = ""
    """A clause, where the builds do not show it."""


class Unpredictable(NamedTuple):
    requirement: MergedRequirement
    reason: str
    """A clause."""
    newer_than_matrix: bool = False


def doubt(finder: CandidateFinder) -> Unpredictable | None:
    """A reason to think that pip may pick a wheel which the matrix does not hold."""
    requirement, wheel = finder.requirement, finder.named_wheel
    if requirement.url:
        if wheel and (wheel.known or not any(finder.candidates()) or _is_dead_link(finder)):
            return None
        name = redacted(file_name(requirement.url) if wheel else requirement.url)
        return Unpredictable(requirement, f"{name} is not one of the builds in torchready's data")
    if (source := finder.sources.unknown) and not (requirement.label and any(finder.candidates())):
        return Unpredictable(requirement, source.note)
    if strange := next((candidate.build for candidate in finder.local if not candidate.build.variant), None):
        return Unpredictable(
            requirement, f"the local wheel of {strange.full_version} is not one of the builds in torchready's data"
        )
    named = requirement.floors
    if any(one.is_prerelease for one in named if requirement.exact) or (
        requirement.label and not accelerator(requirement.label)
    ):
        return (
            None
            if any(finder.candidates())
            else Unpredictable(requirement, f"{requirement} names a nightly or a custom build")
        )
    return None


def explain(finder: CandidateFinder) -> ResolutionFailure | Unpredictable | None:
    """None when something can be installed."""
    requirement, target, matrix = finder.requirement, finder.target, finder.matrix
    if wheel := finder.named_wheel:
        if not wheel.for_this_platform:
            return ResolutionFailure("no-such-build", requirement, (wheel.build,), wheel_for=wheel.platform_tag)
        if not any(finder.candidates()):
            return _unfit(finder, [wheel.build])
        return None if wheel.known else ResolutionFailure("no-such-build", requirement)
    if any(finder.candidates()):
        return None
    builds = [
        build
        for release in finder.releases
        for build in finder.builds.of(release)
        if requirement.admits(build.full_version) and (requirement.exact or not build.yanked)
    ]
    if not builds:
        return _unlisted(finder)
    if offered := [build for build in builds if finder.sources.offering(build)]:
        return _unfit(finder, offered)
    fitting = tuple(build for build in builds if python_takes(build, target, matrix))
    if not fitting:
        return ResolutionFailure("python-unsupported", requirement, tuple(builds))
    if not finder.sources.pytorch:
        return ResolutionFailure("missing-index", requirement, fitting)
    directories = [source.directory for source in finder.sources.pytorch if source.kind == "pytorch"]
    incomplete = not requirement.label and builds[0].version > matrix.complete_through(requirement.name)
    if incomplete and any(name and _is_current(finder, name) for name in directories):
        return _not_seen(finder)
    return ResolutionFailure("wrong-index", requirement, fitting)


def lesser_companion_failure(finder: CandidateFinder) -> ResolutionFailure | None:
    """Only PyPI's files of these are known, so this is for an exact pin that can come from nowhere else."""
    requirement, listed = finder.requirement, finder.matrix.companions.releases(finder.requirement.name)
    elsewhere = (one for one in finder.sources.all if one.kind != "pypi" and one.page not in finder.matrix.tracked)
    if (
        not requirement.exact
        or requirement.url
        or requirement.label
        or any(elsewhere)
        or finder.keeps_what_is_there
        or any(finder.candidates())
    ):
        return None
    pinned = version(requirement.exact)
    if pinned.is_prerelease or finder.target.platform not in finder.matrix.platforms:
        return None
    if builds := [build for release in finder.releases for build in finder.builds.of(release)]:
        return _unfit(finder, builds)
    is_in_range = version(listed[0]) <= pinned and (finder.releases or pinned < version(listed[-1]))
    return ResolutionFailure("no-such-build", requirement) if is_in_range else None


def _unfit(finder: CandidateFinder, builds: list[Build]) -> ResolutionFailure:
    fitting = [build for build in builds if python_takes(build, finder.target, finder.matrix)]
    if not fitting:
        return ResolutionFailure("python-unsupported", finder.requirement, tuple(builds))
    refused = tuple(build for build in fitting if not finder.target.libc_takes(build))
    return ResolutionFailure("libc-unsupported" if refused else "no-such-build", finder.requirement, refused)


def _unlisted(finder: CandidateFinder) -> ResolutionFailure | Unpredictable:
    requirement, matrix = finder.requirement, finder.matrix
    complete = matrix.complete_through(requirement.name)
    if finder.target.platform not in matrix.platforms:
        return Unpredictable(requirement, f"torchready has no data for {finder.target.platform_name}")
    if not any(named > complete for named in requirement.floors):
        return ResolutionFailure("no-such-build", requirement)
    newest_here = finder.builds.releases[:1]
    platform_is_current = bool(newest_here) and series(version(newest_here[0])) >= series(complete)
    label_is_possible = not requirement.label or finder.target.os != "macos"
    if (
        not platform_is_current
        or not label_is_possible
        or (requirement.label and not _is_current(finder, requirement.label))
    ):
        return ResolutionFailure("no-such-build", requirement, certain=not label_is_possible)
    if requirement.label and not finder.sources.pytorch:
        # PyPI never has a label, whatever the release.
        return ResolutionFailure("missing-index", requirement, certain=False)
    if finder.releases:
        return _not_seen(finder)
    return Unpredictable(
        requirement, f"{requirement} is newer than torchready's data of {matrix.date}", newer_than_matrix=True
    )


def _not_seen(finder: CandidateFinder) -> Unpredictable:
    complete = finder.matrix.complete_through(finder.requirement.name)
    return Unpredictable(
        finder.requirement,
        f"{finder.requirement} is not listed for this source, but the list is complete only to {complete}",
    )


def _is_current(finder: CandidateFinder, directory: str) -> bool:
    """Whether an index may still get new releases: it had the last series of which everything is known."""
    matrix = finder.matrix
    newest = matrix.builds("torch", finder.target.platform).newest_in(f"{ROOT_DIRECTORY}/{directory}")
    if newest is None:
        cuda = cuda_version(directory)
        return cuda is None or all(cuda > (cuda_version(name) or ()) for name in matrix.indexes.directories)
    return series(version(newest)) >= series(matrix.complete_through("torch"))


def _is_dead_link(finder: CandidateFinder) -> bool:
    """Whether the URL names a file on PyTorch's index that was never there."""
    host, path = host_and_path(finder.requirement.url or "")
    wheel = finder.named_wheel
    if wheel is None or host not in finder.matrix.indexes.hosts or "/nightly/" in path or "/test/" in path:
        return False
    listed = finder.builds.of(wheel.build.release)
    complete = wheel.build.version <= finder.matrix.complete_through(finder.requirement.name)
    return complete and bool(listed) and all(build.label != wheel.build.label for build in listed)
