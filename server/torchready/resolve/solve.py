"""Find the sets of builds that work on a machine, the one nearest to what the project asks for first.

The search is one loop over the builds of torch. A companion depends only on torch, so each one picks its release for
that build by itself (`companion_choices.py`), and the cost is linear in the number of companions. `other_choices.py`
does the same for the packages outside torch's family. docs/reference/solver.md gives the order of the solutions.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum, auto
from functools import cached_property, partial
from itertools import islice, takewhile
from types import MappingProxyType
from typing import TYPE_CHECKING

from torchready.backends.base import TorchBuild
from torchready.backends.cpu import CPU
from torchready.backends.registry import backend_of, required_backend, running_backend, runtime_version
from torchready.backends.target import Target, platform_target
from torchready.matrix.builds import EVERY_RELEASE_PLATFORM, PYPI, Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import is_doubtful, satisfies, version
from torchready.model.variant import parse_variant
from torchready.resolve.anchor import by_distance
from torchready.resolve.companion_choices import CompanionChooser, CompanionLimits, installable_wheels
from torchready.resolve.others import OtherPackage
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solution import Solution, SolveRequest

if TYPE_CHECKING:
    from torchready.resolve.other_choices import OtherChooser

_MOST_PACKAGES_TO_LIST = 12


def solve(request: SolveRequest, target: Target, matrix: Matrix) -> Iterator[Solution]:
    """Yield every solution, best first: those within the pins, then those that move a companion, then torch.

    Those in which a dependent such as whisperx has to move come after all of them, in the same order.
    """

    def unfit(solution: Solution) -> tuple[int, int]:
        without_wheel = sum(choice.lacks_named_wheel for choice in solution.others.values())
        return sum(not solution.fits(name) for name in request.must_fit), without_wheel

    return held_back(_Solver(request, target, matrix).solutions(), unfit)


def plain_request(target: Target, *requirements: MergedRequirement) -> SolveRequest:
    """Return a request for any torch that uses the target's GPU, narrowed by the given requirements."""
    by_name = {requirement.name: requirement for requirement in (MergedRequirement("torch"), *requirements)}
    return SolveRequest(by_name, required_backend(target))


def fitting(
    target: Target,
    matrix: Matrix,
    *requirements: MergedRequirement,
    others: Mapping[str, OtherPackage] = MappingProxyType({}),
) -> Iterator[Solution]:
    """Yield the solutions within the given requirements, newest first, and those only inferred to exist last."""
    solutions = solve(plain_request(target, *requirements)._replace(others=others), target, matrix)
    return takewhile(lambda solution: not solution.moves, solutions)


def sole_blockers(request: SolveRequest, target: Target, matrix: Matrix) -> set[str]:
    """Return the companions that alone rule out some build of torch, so that dropping one gives a solution."""
    return _Solver(request, target, matrix).sole_blockers()


class _Move(Enum):
    """What may leave the versions that the files ask for."""

    NOTHING = auto()
    FAMILY = auto()
    """Torch, its companions, and the add-ons that are tied to it."""
    DEPENDENTS = auto()
    """Those, and the packages that require torch."""


class _Solver:
    """The search for one request on one target."""

    def __init__(self, request: SolveRequest, target: Target, matrix: Matrix) -> None:
        self._request = request
        self._target = target
        self._matrix = matrix
        self._torch = matrix.builds("torch", target.platform)
        self.releases = self._torch.releases
        self._companions = [
            CompanionChooser(requirement, target, matrix, unavailable=name == request.unavailable)
            for name, requirement in request.requirements.items()
            if name != "torch"
        ]
        self._likeliest_blockers = list(self._companions)
        self._pulled_in: dict[str, CompanionChooser] = {}
        self._usable: dict[str, dict[str, list[Build]]] = {}

    @cached_property
    def _chooser(self) -> "OtherChooser | None":
        if not self._request.others:
            return None
        from torchready.resolve.other_choices import OtherChooser

        return OtherChooser(self._request.others, self._request.route, self._target, self._matrix)

    def solutions(self) -> Iterator[Solution]:
        request = self._request
        specifier = request.requirements["torch"].public_specifier
        admitted = [release for release in self.releases if satisfies(release, specifier)]
        locked = [release for release in admitted if release == request.locked]
        nearest_first = by_distance(version(request.anchor), self.releases) if request.anchor else self.releases
        keeping_torch = [release for release in nearest_first if release in admitted]
        unlocked = [release for release in (keeping_torch if request.stays_near else admitted) if release not in locked]
        yield from held_back(self._within_pins(locked), self._drawbacks)
        yield from held_back(self._within_pins(unlocked), self._drawbacks)

        moving_torch = [release for release in nearest_first if release not in admitted]
        for move in (_Move.FAMILY, _Move.DEPENDENTS) if self._chooser else (_Move.FAMILY,):
            yield from held_back(self._beyond_pins(keeping_torch, move), self._drawbacks)
            yield from held_back(self._beyond_pins(moving_torch, move), self._drawbacks)

    def sole_blockers(self) -> set[str]:
        names = set()
        for release in self.releases:
            for variant in self._usable_torch(release):
                blockers = list(islice(self._blockers(release, variant, None, may_move=True), 2))
                if len(blockers) == 1:
                    names.add(blockers[0].name)
        return names

    def _within_pins(self, releases: list[str]) -> Iterator[Solution]:
        """Yield the solutions that move nothing: for each preferred variant in turn, then for all the others."""
        for preference in range(len(self._request.variants) + 1):
            yield from held_back(self._with_preference(releases, preference), self._is_only_inferred)

    def _is_only_inferred(self, solution: Solution) -> tuple[bool]:
        """Tell whether nobody has seen its torch, unless that is today's release in a preferred variant."""
        torch, request = solution.torch, self._request
        is_meant = torch.release == request.anchor and torch.variant in request.variants
        return (is_doubtful(torch.evidence) and not solution.on_pypi and not is_meant,)

    def _beyond_pins(self, releases: list[str], move: _Move) -> Iterator[Solution]:
        """Yield the solutions that need this much to move, and no less."""
        for release in releases:
            for solution in self._ranked(release, self._usable_torch(release), move):
                if solution.moves and (move is _Move.FAMILY or _moved_dependents(solution)):
                    yield solution

    def _drawbacks(self, solution: Solution) -> tuple[int, ...]:
        """Count what a solution leaves to be desired, the gravest first. A preferred variant excuses small things."""
        choices, toolkit = solution.others.values(), self._request.toolkit
        misfits, new_urls = sum(choice.misfits for choice in choices), sum(choice.replaces_url for choice in choices)
        grave = (max(_moved_dependents(solution) - 1, 0), misfits, new_urls)
        if solution.torch.variant in self._request.variants:
            return (*grave, 0, 0, 0, 0)
        small = sum(choice.runtime == "needs-library" or choice.is_unsure for choice in choices)
        is_second = backend_of(solution.torch.variant).is_second_choice(solution.torch, self._target, self._matrix)
        misses_toolkit = toolkit is not None and not toolkit.suits(solution)
        is_hard_to_write = self._needs_long_list(solution.torch) or self._lacks_an_address(solution)
        return (*grave, is_hard_to_write, is_second, misses_toolkit, small)

    def _lacks_an_address(self, solution: Solution) -> bool:
        """Tell whether a fix would name torch by its URL, and some wheel has none that the installer takes."""
        address_of, route = self._matrix.indexes.file_address_of, self._request.route
        index = self._matrix.indexes.vendor_index_of(solution.torch)
        if index is None or not address_of(solution.torch):
            return False
        if index.form == "files" and route and (route.kind == "pyproject" or route.profile.has_own_requirements_reader):
            # uv refuses NVIDIA's single wheels, whose names and metadata differ in the version.
            return True
        return not all(address_of(build) for build in solution.builds.values() if build.is_vendors)

    def _needs_long_list(self, torch: Build) -> bool:
        """Tell whether the project would have to list dozens of packages, as uv binds each to its index by name."""
        route, python = self._request.route, self._target.python
        if route is None or not (route.root.locks or route.kind in ("pyproject", "inline-script")):
            return False
        if not backend_of(torch.variant).needs_own_index:
            return False
        needs = self._matrix.packages.dependencies_of(torch, self._target.platform, python.version if python else None)
        return sum(need.index_only for need in needs) > _MOST_PACKAGES_TO_LIST

    def _preference(self, variant: str) -> int:
        """Return a variant's place among the preferred ones. All the others share the last place."""
        preferred = self._request.variants
        return preferred.index(variant) if variant in preferred else len(preferred)

    def _with_preference(self, releases: list[str], preference: int) -> Iterator[Solution]:
        for release in releases:
            variants = [variant for variant in self._usable_torch(release) if self._preference(variant) == preference]
            yield from self._ranked(release, variants, _Move.NOTHING)

    def _ranked(self, release: str, variants: Iterable[str], move: _Move) -> list[Solution]:
        """Return the solutions for some variants of one torch release, best first."""
        solutions = (self._solution(release, variant, move) for variant in variants)
        return sorted(filter(None, solutions), key=self._rank)

    def _usable_torch(self, release: str) -> dict[str, list[Build]]:
        """Return the wheels of a torch release that the request allows and the target can run, by variant."""
        if release not in self._usable:
            builds = self._torch.of(release)
            usable = {}
            for variant in sorted({build.variant for build in builds}):
                if self._allows(release, variant) and self._runs(release, variant):
                    wheels = installable_wheels(builds, variant, self._target, self._matrix, yanked=False)
                    usable[variant] = list(filter(self._may_offer, wheels))
            self._usable[release] = {variant: wheels for variant, wheels in usable.items() if wheels}
        return self._usable[release]

    def _allows(self, release: str, variant: str) -> bool:
        request, backend = self._request, backend_of(variant)
        if request.backend is not None:
            return backend is request.backend
        if backend is CPU or backend in map(backend_of, request.variants):
            return True
        return any(build.variant == variant and PYPI in build.where for build in self._torch.of(release))

    def _runs(self, release: str, variant: str) -> bool:
        return running_backend(variant, self._target).accepts_wheel(release, variant, self._target, self._matrix)

    def _may_offer(self, torch: Build) -> bool:
        """Tell whether the project has chosen a wheel that runs, or else may be moved to it."""
        request, target, matrix = self._request, self._target, self._matrix
        if torch.variant in request.variants or (torch.release == request.anchor and PYPI in torch.where):
            return True
        if index := matrix.indexes.vendor_index_of(torch):
            if not index.may_be_offered or is_doubtful(torch.evidence):
                return False
        elif (parsed := parse_variant(torch.variant)) and parsed.is_special:
            return False
        return running_backend(torch.variant, target).vouches_for(torch.release, torch.variant, target, matrix)

    def _blockers(
        self, release: str, variant: str, limits: CompanionLimits | None, *, may_move: bool
    ) -> Iterator[CompanionChooser]:
        for companion in self._likeliest_blockers:
            if companion.builds_for(release, variant, limits, may_move=may_move) is None:
                yield companion

    def _solution(self, release: str, variant: str, move: _Move) -> Solution | None:
        chooser, may_move = self._chooser, move is not _Move.NOTHING
        if chooser is None:
            return self._family(release, variant, None, may_move=may_move)
        dependents_may_move = move is _Move.DEPENDENTS
        beside = chooser.dependents_beside(release, variant, may_move=dependents_may_move)
        if beside is None:
            return None
        allows = partial(chooser.allows_companion, torch=release, variant=variant, may_move=dependents_may_move)
        family = self._family(release, variant, CompanionLimits(beside.companions, allows), may_move=may_move)
        if family is None:
            return None
        releases = {name: build.release for name, build in family.builds.items()}
        others = chooser.choices(beside, releases, variant, may_move=may_move)
        return family._replace(others=others, moves=family.moves or any(choice.moves for choice in others.values()))

    def _family(self, release: str, variant: str, limits: CompanionLimits | None, *, may_move: bool) -> Solution | None:
        """Return a build of torch with its companions."""
        blocker = next(self._blockers(release, variant, limits, may_move=may_move), None)
        if blocker:
            # It will probably rule out the next torch too, and asking it first spares asking all the others.
            self._likeliest_blockers.remove(blocker)
            self._likeliest_blockers.insert(0, blocker)
            return None
        wheels = {"torch": self._usable_torch(release)[variant]}
        moves = not satisfies(release, self._request.requirements["torch"].public_specifier)
        for companion in (*self._companions, *self._newly_pulled_in(limits)):
            builds = companion.builds_for(release, variant, limits, may_move=may_move)
            if builds is None:
                return None
            if builds:
                wheels[companion.name] = builds
                moves = moves or not companion.admits(builds[0].release)
        return Solution(
            builds={name: min(builds, key=_index_first) for name, builds in wheels.items()},
            on_pypi=all(any(PYPI in build.where for build in builds) for builds in wheels.values()),
            moves=moves,
        )

    def _newly_pulled_in(self, limits: CompanionLimits | None) -> Iterator[CompanionChooser]:
        """Yield the companions that only another release of a dependent requires. They too must be of this variant."""
        for name in limits.demanded if limits else ():
            if name not in self._request.requirements and self._matrix.packages[name].has_index_builds:
                if name not in self._pulled_in:
                    self._pulled_in[name] = CompanionChooser(
                        MergedRequirement(name), self._target, self._matrix, unavailable=False
                    )
                yield self._pulled_in[name]

    def _rank(self, solution: Solution) -> tuple[object, ...]:
        """Return the sort key among the variants of one torch release. The smallest is best."""
        variant, preferred = solution.torch.variant, self._request.variants
        keeps_backend = bool(preferred) and backend_of(variant) is backend_of(preferred[0])
        parsed = parse_variant(variant)
        newest_first = [-part for part in parsed.version] if parsed else []
        return (
            self._preference(variant),
            not keeps_backend,
            not solution.on_pypi,
            solution.is_inferred,
            solution.torch.is_vendors,
            self._has_namesake_on_pypi(solution.torch),
            self._is_riskier_than_pypi(solution.torch),
            newest_first,
        )

    def _has_namesake_on_pypi(self, torch: Build) -> bool:
        """Tell whether PyPI has another build under the same file name, as it has of 1.8.0 for Windows."""
        others = self._torch.of(torch.release)
        return not torch.label and any(PYPI in other.where and other.variant != torch.variant for other in others)

    def _is_riskier_than_pypi(self, torch: Build) -> bool:
        """Tell whether a variant may fail on machines where PyPI's Linux build works, as cu130 may where cu128 does.

        That matters even on Windows, because an index that a file names also applies to its users on Linux.
        """
        for_linux = self._matrix.builds("torch", EVERY_RELEASE_PLATFORM).of(torch.release)
        on_pypi = [build for build in for_linux if PYPI in build.where]
        if not on_pypi:
            return False
        runtime, pypi_runtime = runtime_version(torch.variant), runtime_version(on_pypi[0].variant)
        if not runtime or not pypi_runtime:
            return False
        needs_newer_driver = runtime[0] > pypi_runtime[0]
        # Of the newest releases, only PyPI's variant is sure to be there for every platform and companion.
        may_be_missing = runtime != pypi_runtime and torch.version > self._matrix.complete_through("torch")
        return needs_newer_driver or may_be_missing or self._drops_gpus_on_linux(on_pypi[0], torch)

    def _drops_gpus_on_linux(self, on_pypi: Build, torch: Build) -> bool:
        """Tell whether Linux would lose GPUs to a build that another system needs, as Pascal to 2.7.1+cu128."""
        if self._target.os == "linux":
            return False
        linux, matrix = platform_target(EVERY_RELEASE_PLATFORM), self._matrix
        old, new = (
            TorchBuild(
                build.version, build.variant, matrix.kernels(build.version, build.variant, linux.platform, "wheel")
            )
            for build in (on_pypi, torch)
        )
        return not backend_of(old.variant).can_replace(old, new, linux, matrix)


def _index_first(build: Build) -> tuple[bool, bool]:
    return PYPI in build.where, not build.label


def _moved_dependents(solution: Solution) -> int:
    return sum(not choice.is_tied for choice in solution.moved_others)


def held_back(solutions: Iterator[Solution], drawbacks: Callable[[Solution], tuple[int, ...]]) -> Iterator[Solution]:
    """Yield the solutions without a drawback as they come, and then the rest, the least bad first."""
    rest = []
    for solution in solutions:
        if any(drawbacks(solution)):
            rest.append(solution)
        else:
            yield solution
    yield from sorted(rest, key=drawbacks)
