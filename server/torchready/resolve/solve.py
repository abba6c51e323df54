"""The nearest sets of builds that work on a machine, best first."""

from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import NamedTuple

from torchready.backends.base import Backend
from torchready.backends.registry import backend_of, required_backend
from torchready.backends.target import Target
from torchready.matrix.builds import PYPI, Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import is_doubtful, satisfies, series, version
from torchready.model.variant import accelerator, cuda_version
from torchready.resolve.candidates import installable
from torchready.resolve.requirements import MergedRequirement


class SolveRequest(NamedTuple):
    requirements: Mapping[str, MergedRequirement]
    backend: Backend | None
    """None takes whatever the file asks for, or else what PyPI has."""
    anchor: str | None = None
    """The torch release to stay near if the pins must move."""
    variants: tuple[str, ...] = ()
    """The file's variant, then the installed one."""
    locked: str | None = None
    """The release in the project's lock, which is kept if any build of it works."""
    unavailable: str | None = None
    """A lesser companion whose pin cannot be installed, so that it may not be left as it is."""


class Solution(NamedTuple):
    builds: Mapping[str, Build]
    """Rows of PyTorch's index where it has them."""
    on_pypi: bool
    moves: bool
    """Whether it lies outside what the pins admit."""

    @property
    def torch(self) -> Build:
        return self.builds["torch"]

    @property
    def is_inferred(self) -> bool:
        return not self.on_pypi and any(is_doubtful(build.evidence) for build in self.builds.values())

    def without_labels(self) -> "Solution":
        return self._replace(builds={name: build._replace(label="") for name, build in self.builds.items()})


def solve(request: SolveRequest, target: Target, matrix: Matrix) -> Iterator[Solution]:
    solver = _Solver(request, target, matrix)
    admitted = [
        release for release in solver.releases if satisfies(release, request.requirements["torch"].public_specifier)
    ]
    yield from solver.within_pins([release for release in admitted if release == request.locked])
    yield from solver.within_pins([release for release in admitted if release != request.locked])
    yield from solver.nearest(admitted)
    yield from solver.nearest([release for release in solver.releases if release not in admitted])


def plain_request(target: Target, *requirements: MergedRequirement) -> SolveRequest:
    return SolveRequest(
        {"torch": MergedRequirement("torch"), **{requirement.name: requirement for requirement in requirements}},
        required_backend(target),
    )


def fitting(target: Target, matrix: Matrix, *requirements: MergedRequirement) -> Iterator[Solution]:
    """Newest first, with the builds that were only inferred to exist at the end."""
    return takewhile(lambda solution: not solution.moves, solve(plain_request(target, *requirements), target, matrix))


class _Solver:
    def __init__(self, request: SolveRequest, target: Target, matrix: Matrix) -> None:
        self._request = request
        self._target = target
        self._matrix = matrix
        self._torch = matrix.builds("torch", target.platform)
        self.releases = self._torch.releases

    def within_pins(self, releases: list[str]) -> Iterator[Solution]:
        """Where the pins leave a choice: the preferred variant, then what was seen to exist, then the newest."""
        for variant in (*self._request.variants, None):
            inferred = []
            for release in releases:
                variants = [one for one in self._variants(release) if self._preferred(one) == variant]
                for solution in self._solutions(release, variants, may_move=False):
                    if is_doubtful(solution.torch.evidence) and not solution.on_pypi:
                        inferred.append(solution)
                    else:
                        yield solution
            yield from inferred

    def nearest(self, releases: list[str]) -> Iterator[Solution]:
        anchor = version(self._request.anchor or self.releases[0]) if self.releases else None
        newer = sum(version(release) > anchor for release in self.releases if anchor)
        exact = any(version(release) == anchor for release in self.releases)
        # Releases run newest first, and a step up wins a tie with a step down, unless that one stays in the series.
        below = self.releases[newer : newer + 1]
        stays = exact or (anchor and below and series(version(below[0])) == series(anchor))
        place = newer - (0.25 if stays else 0.6)
        for release in sorted(releases, key=lambda release: abs(self.releases.index(release) - place)):
            solutions = self._solutions(release, self._variants(release), may_move=True)
            yield from (solution for solution in solutions if solution.moves)

    def _variants(self, release: str) -> list[str]:
        return sorted({build.variant for build in self._torch.of(release) if self._target.python_takes(build)})

    def _preferred(self, variant: str) -> str | None:
        return variant if variant in self._request.variants else None

    def _solutions(self, release: str, variants: list[str], *, may_move: bool) -> list[Solution]:
        found = (self._solution(release, variant, may_move) for variant in variants if self._fits(release, variant))
        return sorted(filter(None, found), key=self._rank)

    def _rank(self, solution: Solution) -> tuple[object, ...]:
        variant, preferred = solution.torch.variant, self._request.variants
        place = preferred.index(variant) if variant in preferred else len(preferred)
        same_kind = accelerator(variant) in map(accelerator, preferred[:1])
        newest_first = [-part for part in cuda_version(variant) or ()]
        return place, not same_kind, not solution.on_pypi, solution.is_inferred, self._strays(solution), newest_first

    def _strays(self, solution: Solution) -> bool:
        """A source in a file holds on Linux too. There it should not need a newer driver than PyPI's build does."""
        torch = solution.torch
        on_linux = self._matrix.builds("torch", "linux-x86_64").of(torch.release)
        usual = next((cuda_version(build.variant) for build in on_linux if PYPI in build.where), None)
        own = cuda_version(torch.variant)
        if usual is None or own is None:
            return False
        # Of the newest releases, only PyPI's variant is sure to be there for every platform and companion.
        return own[0] > usual[0] or (own != usual and torch.version > self._matrix.complete_through("torch"))

    def _fits(self, release: str, variant: str) -> bool:
        kind, wished = accelerator(variant), self._request.backend
        is_special = kind != "rocm" and "." in variant
        if (wished and kind != wished.name) or (is_special and variant not in self._request.variants):
            return False
        if wished is None and kind != "cpu" and kind not in map(accelerator, self._request.variants):
            on_pypi = any(build.variant == variant and PYPI in build.where for build in self._torch.of(release))
            if not on_pypi:
                return False
        return backend_of(variant).accepts_wheel(release, variant, self._target, self._matrix)

    def _solution(self, release: str, variant: str, may_move: bool) -> Solution | None:
        rows = {"torch": self._rows("torch", release, variant)}
        for name, requirement in self._request.requirements.items():
            if name != "torch" and rows["torch"]:
                companion = self._companion(requirement, release, variant, may_move)
                if companion is not None:
                    rows[name] = companion
        if not all(rows.values()):
            return None
        builds = {
            name: min(own, key=lambda build: (PYPI in build.where, not build.label)) for name, own in rows.items()
        }
        on_pypi = all(any(PYPI in build.where for build in own) for own in rows.values())
        requirements = self._request.requirements
        moves = not all(satisfies(build.release, requirements[name].public_specifier) for name, build in builds.items())
        return Solution(builds, on_pypi, moves)

    def _companion(
        self, requirement: MergedRequirement, torch: str, variant: str, may_move: bool
    ) -> list[Build] | None:
        """The rows of its best release for this torch. None if it is to be left as it is, because nothing is known."""
        matrix, platform = self._matrix, self._target.platform
        tracked = requirement.name in (*matrix.tracked, self._request.unavailable)
        known = matrix.companions.releases(requirement.name)[::-1]
        admitted = [release for release in known if satisfies(release, requirement.public_specifier)]
        has_wheels = any(self._rows(requirement.name, release, variant) for release in admitted)
        if (requirement.url and not requirement.specifier) or not (
            tracked or has_wheels or (requirement.exact and admitted)
        ):
            return None
        for release in [*admitted, *(known if may_move else ())]:
            pairing = matrix.companions.pairing(requirement.name, release, platform)
            as_pinned = bool(requirement.exact) and release in admitted
            if (
                pairing
                and pairing.fits(torch)
                and (as_pinned or not matrix.companions.predates_torch_pin(requirement.name, release))
            ):
                if rows := self._rows(requirement.name, release, variant, yanked=as_pinned):
                    return rows
                if as_pinned and not tracked:
                    return None
        return []

    def _rows(self, package: str, release: str, variant: str, *, yanked: bool = False) -> list[Build]:
        return [
            build
            for build in self._matrix.builds(package, self._target.platform).of(release)
            if build.variant in (variant, "any")
            and not build.from_source
            and (yanked or not build.yanked)
            and installable(build, self._target, self._matrix)
        ]
