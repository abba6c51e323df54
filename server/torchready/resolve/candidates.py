"""The wheels that the configured sources offer for one package, in pip's order of preference."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from torchready.backends.target import Target
from torchready.matrix.builds import Build
from torchready.matrix.companions import Pairing
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, version
from torchready.model.numbers import dotted
from torchready.model.variant import accelerator
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.sources import Source, Sources
from torchready.resolve.wheel_files import WheelFile, wheel_file


class Candidate(NamedTuple):
    requirement: MergedRequirement
    build: Build
    source: Source | None
    """None for a wheel that is named by its URL or path."""


def installable(build: Build, target: Target, matrix: Matrix) -> bool:
    return python_takes(build, target, matrix) and target.libc_takes(build)


def python_takes(build: Build, target: Target, matrix: Matrix) -> bool:
    if not target.python_takes(build):
        return False
    pairing = matrix.companions.pairing(build.package, build.release, target.platform)
    return not (pairing and target.python) or satisfies(dotted(target.python.version), pairing.requires_python)


class CandidateFinder:
    def __init__(self, requirement: MergedRequirement, sources: Sources, target: Target, matrix: Matrix) -> None:
        self.requirement = requirement
        self.sources = sources
        self.target = target
        self.matrix = matrix
        self.builds = matrix.builds(requirement.name, target.platform)
        self._best: dict[str, Candidate | None] = {}
        self.keeps_what_is_there = False
        self._is_passed_over: Callable[[Build], object] | None = None

    def without(self, is_passed_over: Callable[[Build], object]) -> "CandidateFinder":
        """The same offers, less the builds that the installer would try and give up."""
        rest = CandidateFinder(self.requirement, self.sources, self.target, self.matrix)
        rest._is_passed_over = is_passed_over
        return rest

    def prefer_installed(self, present: Candidate | None, *, first: bool) -> "CandidateFinder":
        """With what an earlier install left. It is taken `first`, or else wherever no source has a better one."""
        build = present.build if present else None
        if present and build and not self.requirement.url and self.requirement.admits(build.full_version):
            offered = self.best(build.release)
            if first or offered is None or version(offered.build.full_version) <= version(build.full_version):
                self._best[build.release] = present
            if first:
                self.releases = sorted(self.releases, key=lambda release: release != build.release)
                self.keeps_what_is_there = True
        return self

    @cached_property
    def named_wheel(self) -> WheelFile | None:
        return wheel_file(self.requirement.url, self.target, self.matrix) if self.requirement.url else None

    @cached_property
    def local(self) -> list[Candidate]:
        """The wheels in `-f` folders that pip could take."""
        selected = []
        for source in self.sources.all:
            for name in source.files:
                wheel = (
                    wheel_file(name, self.target, self.matrix) if name.startswith(f"{self.requirement.name}-") else None
                )
                if wheel and wheel.for_this_platform and self._takes(wheel.build):
                    selected.append(Candidate(self.requirement, wheel.build, source))
        return selected

    @cached_property
    def releases(self) -> list[str]:
        """Those that the specifier admits, whether or not a source has them. Newest first."""
        if self.requirement.url:
            return [self.named_wheel.build.release] if self.named_wheel else []
        public = self.requirement.public_specifier
        listed = (
            self.builds.releases if self.is_tracked else self.matrix.companions.releases(self.requirement.name)[::-1]
        )
        return [release for release in listed if not public or satisfies(release, public)]

    @property
    def is_tracked(self) -> bool:
        return self.requirement.name in self.matrix.tracked

    def pairing(self, release: str) -> Pairing | None:
        return self.matrix.companions.pairing(self.requirement.name, release, self.target.platform)

    def candidates(self) -> Iterator[Candidate]:
        """The best wheel of each release."""
        return filter(None, map(self.best, self.releases))

    def best(self, release: str) -> Candidate | None:
        if release not in self._best:
            candidates = self._candidates(release)
            if self._is_passed_over:
                candidates = [candidate for candidate in candidates if not self._is_passed_over(candidate.build)]
            self._best[release] = max(candidates, key=self._rank, default=None)
        return self._best[release]

    def twin_of(self, candidate: Candidate) -> Candidate | None:
        """Another variant of the same version, where only one of the two is tagged manylinux.

        Older versions of pip prefer that tag, and newer ones the plain `linux`.
        """
        if self.keeps_what_is_there:
            return None
        for other in self._candidates(candidate.build.release):
            one, another = candidate.build, other.build
            tags_differ = (one.glibc is None) != (another.glibc is None)
            if tags_differ and one.full_version == another.full_version and one.variant != another.variant:
                return other
        return None

    def _candidates(self, release: str) -> list[Candidate]:
        if self.named_wheel:
            fits = self.named_wheel.for_this_platform and self._takes(self.named_wheel.build)
            return [Candidate(self.requirement, self.named_wheel.build, None)] if fits else []
        found = [candidate for candidate in self.local if candidate.build.release == release]
        for build in self.builds.of(release):
            if (source := self.sources.offering(build)) and self._takes(build):
                found.append(Candidate(self.requirement, build, source))
        return found if self.is_tracked else self._with_untracked(release, found)

    def _with_untracked(self, release: str, on_pypi: list[Candidate]) -> list[Candidate]:
        """What PyTorch's index holds of the lesser companions is not known, so an exact pin is taken to be there."""
        serving = (
            one for one in self.sources.pytorch if one.page in ("", self.requirement.name) or one.page.endswith(".html")
        )
        source = next((source for source in serving if source.kind == "pytorch"), None)
        if (
            source is None
            or not self.requirement.exact
            or any(not candidate.build.from_source for candidate in on_pypi)
        ):
            return on_pypi
        label = self.requirement.label
        build = Build(
            self.requirement.name, release, label if accelerator(label) else "any", label, "py3", (), "inferred", ""
        )
        return [Candidate(self.requirement, build, source)]

    def _takes(self, build: Build) -> bool:
        if build.yanked and not self.requirement.exact:
            return False
        return self.requirement.admits(build.full_version) and installable(build, self.target, self.matrix)

    def _rank(self, candidate: Candidate) -> tuple[object, ...]:
        build = candidate.build
        place = self.sources.all.index(candidate.source) if candidate.source else 0
        # Between two files of one name, pip goes by their platform tags, and uv by where it found them.
        tag = build.glibc or () if self.sources.strategy == "merge" else ()
        return not build.yanked, version(build.full_version), not build.from_source, tag, place


def finder_for(requirement: MergedRequirement, sources: Sources, target: Target, matrix: Matrix) -> CandidateFinder:
    """From the first tier of sources that has a match."""
    tiers = sources.tiers(requirement.name)
    each = (CandidateFinder(requirement, tier, target, matrix) for tier in tiers if len(tiers) > 1)
    matching = next((finder for finder in each if finder.sources.unknown or any(finder.candidates())), None)
    return matching or CandidateFinder(requirement, sources.for_package(requirement.name), target, matrix)
