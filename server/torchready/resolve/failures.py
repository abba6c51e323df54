"""Why no wheel can be installed for a package, or why that cannot be told."""

from typing import Literal, NamedTuple

from torchready.matrix.builds import ROOT_DIRECTORY, Build
from torchready.matrix.values import series, version
from torchready.model.urls import file_name, host_and_path, redacted
from torchready.model.variant import accelerator, cuda_version
from torchready.resolve.candidates import Offers, python_takes
from torchready.resolve.requirements import Want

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


class Failure(NamedTuple):
    kind: FailureKind
    want: Want
    builds: tuple[Build, ...] = ()
    """The builds that came closest."""
    certain: bool = True
    wheel_for: str = ""
    """The platform tag of a named wheel that is for another platform."""
    cause: str = ""
    """A clause, where the builds do not show it."""


class Unknown(NamedTuple):
    want: Want
    reason: str
    """A clause."""
    newer_than_matrix: bool = False


def doubt(offers: Offers) -> Unknown | None:
    """A reason to think that pip may pick a wheel which the matrix does not hold."""
    want, wheel = offers.want, offers.named_wheel
    if want.url:
        if wheel and (wheel.known or not any(offers.picks()) or _is_dead_link(offers)):
            return None
        name = redacted(file_name(want.url) if wheel else want.url)
        return Unknown(want, f"{name} is not one of the builds in torchready's data")
    if (source := offers.sources.unknown) and not (want.label and any(offers.picks())):
        return Unknown(want, source.note)
    if strange := next((pick.build for pick in offers.local if not pick.build.variant), None):
        return Unknown(want, f"the local wheel of {strange.full_version} is not one of the builds in torchready's data")
    named = want.floors
    if any(one.is_prerelease for one in named if want.exact) or (want.label and not accelerator(want.label)):
        return None if any(offers.picks()) else Unknown(want, f"{want} names a nightly or a custom build")
    return None


def explain(offers: Offers) -> Failure | Unknown | None:
    """None when something can be installed."""
    want, target, matrix = offers.want, offers.target, offers.matrix
    if wheel := offers.named_wheel:
        if not wheel.for_this_platform:
            return Failure("no-such-build", want, (wheel.build,), wheel_for=wheel.platform_tag)
        if not any(offers.picks()):
            return _unfit(offers, [wheel.build])
        return None if wheel.known else Failure("no-such-build", want)
    if any(offers.picks()):
        return None
    builds = [
        build
        for release in offers.releases
        for build in offers.builds.of(release)
        if want.admits(build.full_version) and (want.exact or not build.yanked)
    ]
    if not builds:
        return _unlisted(offers)
    if offered := [build for build in builds if offers.sources.offering(build)]:
        return _unfit(offers, offered)
    fitting = tuple(build for build in builds if python_takes(build, target, matrix))
    if not fitting:
        return Failure("python-unsupported", want, tuple(builds))
    if not offers.sources.pytorch:
        return Failure("missing-index", want, fitting)
    directories = [source.directory for source in offers.sources.pytorch if source.kind == "pytorch"]
    incomplete = not want.label and builds[0].version > matrix.complete_through(want.name)
    if incomplete and any(name and _is_current(offers, name) for name in directories):
        return _not_seen(offers)
    return Failure("wrong-index", want, fitting)


def lesser_companion_failure(offers: Offers) -> Failure | None:
    """Only PyPI's files of these are known, so this is for an exact pin that can come from nowhere else."""
    want, listed = offers.want, offers.matrix.companions.releases(offers.want.name)
    elsewhere = (one for one in offers.sources.all if one.kind != "pypi" and one.page not in offers.matrix.tracked)
    if not want.exact or want.url or want.label or any(elsewhere) or offers.keeps_what_is_there or any(offers.picks()):
        return None
    pinned = version(want.exact)
    if pinned.is_prerelease or offers.target.platform not in offers.matrix.platforms:
        return None
    if builds := [build for release in offers.releases for build in offers.builds.of(release)]:
        return _unfit(offers, builds)
    is_in_range = version(listed[0]) <= pinned and (offers.releases or pinned < version(listed[-1]))
    return Failure("no-such-build", want) if is_in_range else None


def _unfit(offers: Offers, builds: list[Build]) -> Failure:
    fitting = [build for build in builds if python_takes(build, offers.target, offers.matrix)]
    if not fitting:
        return Failure("python-unsupported", offers.want, tuple(builds))
    refused = tuple(build for build in fitting if not offers.target.libc_takes(build))
    return Failure("libc-unsupported" if refused else "no-such-build", offers.want, refused)


def _unlisted(offers: Offers) -> Failure | Unknown:
    want, matrix = offers.want, offers.matrix
    complete = matrix.complete_through(want.name)
    if offers.target.platform not in matrix.platforms:
        return Unknown(want, f"torchready has no data for {offers.target.platform_name}")
    if not any(named > complete for named in want.floors):
        return Failure("no-such-build", want)
    newest_here = offers.builds.releases[:1]
    platform_is_current = bool(newest_here) and series(version(newest_here[0])) >= series(complete)
    label_is_possible = not want.label or offers.target.os != "macos"
    if not platform_is_current or not label_is_possible or (want.label and not _is_current(offers, want.label)):
        return Failure("no-such-build", want, certain=not label_is_possible)
    if want.label and not offers.sources.pytorch:
        # PyPI never has a label, whatever the release.
        return Failure("missing-index", want, certain=False)
    if offers.releases:
        return _not_seen(offers)
    return Unknown(want, f"{want} is newer than torchready's data of {matrix.date}", newer_than_matrix=True)


def _not_seen(offers: Offers) -> Unknown:
    complete = offers.matrix.complete_through(offers.want.name)
    return Unknown(
        offers.want, f"{offers.want} is not listed for this source, but the list is complete only to {complete}"
    )


def _is_current(offers: Offers, directory: str) -> bool:
    """Whether an index may still get new releases: it had the last series of which everything is known."""
    matrix = offers.matrix
    newest = matrix.builds("torch", offers.target.platform).newest_in(f"{ROOT_DIRECTORY}/{directory}")
    if newest is None:
        cuda = cuda_version(directory)
        return cuda is None or all(cuda > (cuda_version(name) or ()) for name in matrix.indexes.directories)
    return series(version(newest)) >= series(matrix.complete_through("torch"))


def _is_dead_link(offers: Offers) -> bool:
    """Whether the URL names a file on PyTorch's index that was never there."""
    host, path = host_and_path(offers.want.url or "")
    wheel = offers.named_wheel
    if wheel is None or host not in offers.matrix.indexes.hosts or "/nightly/" in path or "/test/" in path:
        return False
    listed = offers.builds.of(wheel.build.release)
    complete = wheel.build.version <= offers.matrix.complete_through(offers.want.name)
    return complete and bool(listed) and all(build.label != wheel.build.label for build in listed)
