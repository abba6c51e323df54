"""The wheels that the configured sources offer for one package, in pip's order of preference."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from torchready.matrix.builds import Build
from torchready.matrix.companions import Pairing
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, version
from torchready.model.numbers import dotted
from torchready.model.variant import accelerator
from torchready.resolve.requirements import Want
from torchready.resolve.sources import Source, Sources
from torchready.resolve.target import Target
from torchready.resolve.wheel_files import WheelFile, wheel_file


class Pick(NamedTuple):
    want: Want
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


class Offers:
    def __init__(self, want: Want, sources: Sources, target: Target, matrix: Matrix) -> None:
        self.want = want
        self.sources = sources
        self.target = target
        self.matrix = matrix
        self.builds = matrix.builds(want.name, target.platform)
        self._best: dict[str, Pick | None] = {}
        self.keeps_what_is_there = False
        self._is_passed_over: Callable[[Build], object] | None = None

    def without(self, is_passed_over: Callable[[Build], object]) -> "Offers":
        """The same offers, less the builds that the installer would try and give up."""
        rest = Offers(self.want, self.sources, self.target, self.matrix)
        rest._is_passed_over = is_passed_over
        return rest

    def holding(self, present: Pick | None, *, first: bool) -> "Offers":
        """With what an earlier install left. It is taken `first`, or else wherever no source has a better one."""
        build = present.build if present else None
        if present and build and not self.want.url and self.want.admits(build.full_version):
            offered = self.best(build.release)
            if first or offered is None or version(offered.build.full_version) <= version(build.full_version):
                self._best[build.release] = present
            if first:
                self.releases = sorted(self.releases, key=lambda release: release != build.release)
                self.keeps_what_is_there = True
        return self

    @cached_property
    def named_wheel(self) -> WheelFile | None:
        return wheel_file(self.want.url, self.target, self.matrix) if self.want.url else None

    @cached_property
    def local(self) -> list[Pick]:
        """The wheels in `-f` folders that pip could take."""
        picks = []
        for source in self.sources.all:
            for name in source.files:
                wheel = wheel_file(name, self.target, self.matrix) if name.startswith(f"{self.want.name}-") else None
                if wheel and wheel.for_this_platform and self._takes(wheel.build):
                    picks.append(Pick(self.want, wheel.build, source))
        return picks

    @cached_property
    def releases(self) -> list[str]:
        """Those that the specifier admits, whether or not a source has them. Newest first."""
        if self.want.url:
            return [self.named_wheel.build.release] if self.named_wheel else []
        public = self.want.public_specifier
        listed = self.builds.releases if self.is_tracked else self.matrix.companions.releases(self.want.name)[::-1]
        return [release for release in listed if not public or satisfies(release, public)]

    @property
    def is_tracked(self) -> bool:
        return self.want.name in self.matrix.tracked

    def pairing(self, release: str) -> Pairing | None:
        return self.matrix.companions.pairing(self.want.name, release, self.target.platform)

    def picks(self) -> Iterator[Pick]:
        """The best wheel of each release."""
        return filter(None, map(self.best, self.releases))

    def best(self, release: str) -> Pick | None:
        if release not in self._best:
            candidates = self._candidates(release)
            if self._is_passed_over:
                candidates = [pick for pick in candidates if not self._is_passed_over(pick.build)]
            self._best[release] = max(candidates, key=self._rank, default=None)
        return self._best[release]

    def twin_of(self, pick: Pick) -> Pick | None:
        """Another variant of the same version, where only one of the two is tagged manylinux.

        Older versions of pip prefer that tag, and newer ones the plain `linux`.
        """
        if self.keeps_what_is_there:
            return None
        for other in self._candidates(pick.build.release):
            one, another = pick.build, other.build
            tags_differ = (one.glibc is None) != (another.glibc is None)
            if tags_differ and one.full_version == another.full_version and one.variant != another.variant:
                return other
        return None

    def _candidates(self, release: str) -> list[Pick]:
        if self.named_wheel:
            fits = self.named_wheel.for_this_platform and self._takes(self.named_wheel.build)
            return [Pick(self.want, self.named_wheel.build, None)] if fits else []
        found = [pick for pick in self.local if pick.build.release == release]
        for build in self.builds.of(release):
            if (source := self.sources.offering(build)) and self._takes(build):
                found.append(Pick(self.want, build, source))
        return found if self.is_tracked else self._with_untracked(release, found)

    def _with_untracked(self, release: str, on_pypi: list[Pick]) -> list[Pick]:
        """What PyTorch's index holds of the lesser companions is not known, so an exact pin is taken to be there."""
        serving = (
            one for one in self.sources.pytorch if one.page in ("", self.want.name) or one.page.endswith(".html")
        )
        source = next((source for source in serving if source.kind == "pytorch"), None)
        if source is None or not self.want.exact or any(not pick.build.from_source for pick in on_pypi):
            return on_pypi
        label = self.want.label
        build = Build(self.want.name, release, label if accelerator(label) else "any", label, "py3", (), "inferred", "")
        return [Pick(self.want, build, source)]

    def _takes(self, build: Build) -> bool:
        if build.yanked and not self.want.exact:
            return False
        return self.want.admits(build.full_version) and installable(build, self.target, self.matrix)

    def _rank(self, pick: Pick) -> tuple[object, ...]:
        build = pick.build
        place = self.sources.all.index(pick.source) if pick.source else 0
        # Between two files of one name, pip goes by their platform tags, and uv by where it found them.
        tag = build.glibc or () if self.sources.strategy == "merge" else ()
        return not build.yanked, version(build.full_version), not build.from_source, tag, place


def offers_for(want: Want, sources: Sources, target: Target, matrix: Matrix) -> Offers:
    """From the first tier of sources that has a match."""
    tiers = sources.tiers(want.name)
    each = (Offers(want, tier, target, matrix) for tier in tiers if len(tiers) > 1)
    matching = next((offers for offers in each if offers.sources.unknown or any(offers.picks())), None)
    return matching or Offers(want, sources.for_package(want.name), target, matrix)
