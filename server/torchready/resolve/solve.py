"""Find the sets of builds that work on a machine, the one nearest to what the project asks for first.

The search is one loop over the builds of torch. A companion depends only on torch, so each one picks its release for
that build by itself, nothing backtracks, and the cost is linear in the number of companions.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, takewhile
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from torchready.backends.base import Backend
from torchready.backends.cpu import CPU
from torchready.backends.registry import backend_of, required_backend, runtime_version
from torchready.backends.target import Target
from torchready.matrix.builds import PYPI, Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import is_doubtful, satisfies, version
from torchready.model.variant import parse_variant
from torchready.resolve.anchor import by_distance
from torchready.resolve.candidates import installable
from torchready.resolve.others import OtherPackage
from torchready.resolve.requirements import MergedRequirement

if TYPE_CHECKING:
    from torchready.resolve.add_on_wheels import AddOnWheel

_NO_GPU_CODE = "any"


class SolveRequest(NamedTuple):
    """What a solution should satisfy, and what it should stay close to."""

    requirements: Mapping[str, MergedRequirement]
    """Torch and its companions, by name."""
    backend: Backend | None
    """The backend that torch must be built for. None allows that of a preferred variant, the CPU, and PyPI's build."""
    anchor: str | None = None
    """The torch release to stay near if the pins must move. By default it is the newest."""
    variants: tuple[str, ...] = ()
    """The preferred variants, best first: the one that the file names, then the installed one."""
    locked: str | None = None
    """The torch release in the project's lock file, which is kept if any build of it works."""
    unavailable: str | None = None
    """A package such as xformers whose pin is not installable. The solver must move it."""
    others: Mapping[str, OtherPackage] = MappingProxyType({})
    """The dependents, add-ons and runtimes that must work beside torch."""


class OtherChoice(NamedTuple):
    """What a solution takes of a package outside torch's family."""

    name: str
    release: str | None
    """None where the package is left as it is."""
    moves: bool = False
    """Whether its line has to change for the installer to take that release."""
    wheel: "AddOnWheel | None" = None
    """The makers' wheel, for an add-on that is tied to one torch."""
    must_be_built: bool = False
    """It is tied to one torch, and no wheel for this one is known."""


class Solution(NamedTuple):
    """A build of torch, and a build of each companion that goes with it."""

    builds: Mapping[str, Build]
    """The builds by package. Where both PyTorch's index and PyPI have one, this is the index's."""
    on_pypi: bool
    """Whether PyPI also has all of them."""
    moves: bool
    """Whether any of them lies outside its requirement's specifier."""
    others: Mapping[str, OtherChoice] = MappingProxyType({})

    @property
    def torch(self) -> Build:
        return self.builds["torch"]

    @property
    def is_inferred(self) -> bool:
        """Whether it needs a build that nobody has seen on the index."""
        return not self.on_pypi and any(is_doubtful(build.evidence) for build in self.builds.values())

    def without_labels(self) -> "Solution":
        return self._replace(builds={name: build._replace(label="") for name, build in self.builds.items()})


def solve(request: SolveRequest, target: Target, matrix: Matrix) -> Iterator[Solution]:
    """Yield every solution, best first: those within the pins, then those that move a companion, then torch."""
    solver = _Solver(request, target, matrix)
    specifier = request.requirements["torch"].public_specifier
    admitted = [release for release in solver.releases if satisfies(release, specifier)]
    yield from solver.within_pins([release for release in admitted if release == request.locked])
    yield from solver.within_pins([release for release in admitted if release != request.locked])
    nearest_first = solver.nearest_first()
    yield from solver.beyond_pins([release for release in nearest_first if release in admitted])
    yield from solver.beyond_pins([release for release in nearest_first if release not in admitted])


def plain_request(target: Target, *requirements: MergedRequirement) -> SolveRequest:
    """Return a request for any torch that uses the target's GPU, narrowed by the given requirements."""
    by_name = {requirement.name: requirement for requirement in (MergedRequirement("torch"), *requirements)}
    return SolveRequest(by_name, required_backend(target))


def fitting(target: Target, matrix: Matrix, *requirements: MergedRequirement) -> Iterator[Solution]:
    """Yield the solutions within the given requirements, newest first, and those only inferred to exist last."""
    solutions = solve(plain_request(target, *requirements), target, matrix)
    return takewhile(lambda solution: not solution.moves, solutions)


def sole_blockers(request: SolveRequest, target: Target, matrix: Matrix) -> set[str]:
    """Return the companions that alone rule out some build of torch, so that dropping one gives a solution."""
    return _Solver(request, target, matrix).sole_blockers()


class _Companion:
    """Picks the release of one companion for each build of torch, and remembers what it picked."""

    def __init__(self, requirement: MergedRequirement, target: Target, matrix: Matrix, *, unavailable: bool) -> None:
        self.name = requirement.name
        self._requirement = requirement
        self._target = target
        self._matrix = matrix
        self._package = matrix.packages[requirement.name]
        # Not every wheel of a package such as xformers is known, so one that is missing here may well exist.
        self._must_have_build = self._package.has_index_builds or unavailable
        self._is_pinned = bool(requirement.exact)
        self._picked: dict[tuple[str, str, bool], list[Build] | None] = {}

    def builds_for(self, torch: str, variant: str, *, may_move: bool) -> list[Build] | None:
        """Return the builds of its best release for a torch, or None if no release suits.

        An empty list means that too little is known, and that the companion is left as it is.
        """
        if not self._package.has_index_builds:
            variant = _NO_GPU_CODE
        key = (torch, variant, may_move)
        if key not in self._picked:
            self._picked[key] = self._pick(torch, variant, may_move)
        return self._picked[key]

    def admits(self, release: str) -> bool:
        return release in self._admitted

    @cached_property
    def _admitted(self) -> list[str]:
        specifier = self._requirement.public_specifier
        return [release for release in reversed(self._package.paired_versions) if satisfies(release, specifier)]

    @cached_property
    def _is_known(self) -> bool:
        """Whether the matrix knows enough of what the requirement asks for to choose a release in its place."""
        if self._requirement.url and not self._requirement.specifier:
            return False
        if self._must_have_build or (self._is_pinned and self._admitted):
            return True
        return any(self._wheels(release, _NO_GPU_CODE, yanked=False) for release in self._admitted)

    def _pick(self, torch: str, variant: str, may_move: bool) -> list[Build] | None:
        if not self._is_known:
            return []
        for release, is_pinned in self._releases(may_move):
            known = self._package.release(release, self._target.platform)
            if not known.works_with(torch) or (known.predates_torch_pin and not is_pinned):
                continue
            # An installer takes a yanked release only if it is pinned exactly.
            if wheels := self._wheels(release, variant, yanked=is_pinned):
                return wheels
            if is_pinned and not self._must_have_build:
                return []
        return None

    def _releases(self, may_move: bool) -> Iterator[tuple[str, bool]]:
        """Yield the releases to try, each with whether it is pinned: the admitted ones, newest first, then the rest."""
        for release in self._admitted:
            yield release, self._is_pinned
        if may_move:
            for release in reversed(self._package.paired_versions):
                if not self.admits(release):
                    yield release, False

    def _wheels(self, release: str, variant: str, *, yanked: bool) -> list[Build]:
        builds = self._package.builds(self._target.platform).of(release)
        return _installable_wheels(builds, variant, self._target, self._matrix, yanked=yanked)


class _Solver:
    """The search for one request on one target."""

    def __init__(self, request: SolveRequest, target: Target, matrix: Matrix) -> None:
        self._request = request
        self._target = target
        self._matrix = matrix
        self._torch = matrix.builds("torch", target.platform)
        self.releases = self._torch.releases
        self._companions = [
            _Companion(requirement, target, matrix, unavailable=name == request.unavailable)
            for name, requirement in request.requirements.items()
            if name != "torch"
        ]
        self._likeliest_blockers = list(self._companions)
        self._usable: dict[str, dict[str, list[Build]]] = {}

    def within_pins(self, releases: list[str]) -> Iterator[Solution]:
        """Yield the solutions that move nothing: for each preferred variant in turn, then for all the others."""
        for preference in range(len(self._request.variants) + 1):
            yield from _seen_first(self._with_preference(releases, preference))

    def beyond_pins(self, releases: list[str]) -> Iterator[Solution]:
        """Yield the solutions that move at least one package."""
        for release in releases:
            for solution in self._ranked(release, self._usable_torch(release), may_move=True):
                if solution.moves:
                    yield solution

    def nearest_first(self) -> list[str]:
        if self._request.anchor:
            return by_distance(version(self._request.anchor), self.releases)
        return list(self.releases)

    def sole_blockers(self) -> set[str]:
        names = set()
        for release in self.releases:
            for variant in self._usable_torch(release):
                blockers = list(islice(self._blockers(release, variant, may_move=True), 2))
                if len(blockers) == 1:
                    names.add(blockers[0].name)
        return names

    def _preference(self, variant: str) -> int:
        """Return a variant's place among the preferred ones. All the others share the last place."""
        preferred = self._request.variants
        return preferred.index(variant) if variant in preferred else len(preferred)

    def _with_preference(self, releases: list[str], preference: int) -> Iterator[Solution]:
        for release in releases:
            variants = [variant for variant in self._usable_torch(release) if self._preference(variant) == preference]
            yield from self._ranked(release, variants, may_move=False)

    def _ranked(self, release: str, variants: Iterable[str], *, may_move: bool) -> list[Solution]:
        """Return the solutions for some variants of one torch release, best first."""
        solutions = (self._solution(release, variant, may_move=may_move) for variant in variants)
        return sorted(filter(None, solutions), key=self._rank)

    def _usable_torch(self, release: str) -> dict[str, list[Build]]:
        """Return the wheels of a torch release that the request allows and the target can run, by variant."""
        if release not in self._usable:
            builds = self._torch.of(release)
            usable = {}
            for variant in sorted({build.variant for build in builds}):
                if self._allows(release, variant) and self._runs(release, variant):
                    usable[variant] = _installable_wheels(builds, variant, self._target, self._matrix, yanked=False)
            self._usable[release] = {variant: wheels for variant, wheels in usable.items() if wheels}
        return self._usable[release]

    def _allows(self, release: str, variant: str) -> bool:
        request, backend, parsed = self._request, backend_of(variant), parse_variant(variant)
        if parsed and parsed.is_special and variant not in request.variants:
            return False
        if request.backend is not None:
            return backend is request.backend
        if backend is CPU or backend in map(backend_of, request.variants):
            return True
        return any(build.variant == variant and PYPI in build.where for build in self._torch.of(release))

    def _runs(self, release: str, variant: str) -> bool:
        return backend_of(variant).accepts_wheel(release, variant, self._target, self._matrix)

    def _blockers(self, release: str, variant: str, *, may_move: bool) -> Iterator[_Companion]:
        for companion in self._likeliest_blockers:
            if companion.builds_for(release, variant, may_move=may_move) is None:
                yield companion

    def _solution(self, release: str, variant: str, *, may_move: bool) -> Solution | None:
        blocker = next(self._blockers(release, variant, may_move=may_move), None)
        if blocker:
            # It will probably rule out the next torch too, and asking it first spares asking all the others.
            self._likeliest_blockers.remove(blocker)
            self._likeliest_blockers.insert(0, blocker)
            return None
        wheels = {"torch": self._usable_torch(release)[variant]}
        moves = not satisfies(release, self._request.requirements["torch"].public_specifier)
        for companion in self._companions:
            if builds := companion.builds_for(release, variant, may_move=may_move):
                wheels[companion.name] = builds
                moves = moves or not companion.admits(builds[0].release)
        return Solution(
            builds={name: min(builds, key=_index_first) for name, builds in wheels.items()},
            on_pypi=all(any(PYPI in build.where for build in builds) for builds in wheels.values()),
            moves=moves,
        )

    def _rank(self, solution: Solution) -> tuple[object, ...]:
        """Return the sort key among the variants of one torch release. The smallest is best."""
        variant, preferred = solution.torch.variant, self._request.variants
        keeps_backend = bool(preferred) and backend_of(variant) is backend_of(preferred[0])
        newest_first = [-part for part in runtime_version(variant)]
        return (
            self._preference(variant),
            not keeps_backend,
            not solution.on_pypi,
            solution.is_inferred,
            self._is_riskier_than_pypi(solution.torch),
            newest_first,
        )

    def _is_riskier_than_pypi(self, torch: Build) -> bool:
        """Tell whether a variant may fail on machines where PyPI's Linux build works, as cu130 may where cu128 does.

        That matters even on Windows, because an index that a file names also applies to its users on Linux.
        """
        on_pypi = [
            build for build in self._matrix.builds("torch", "linux-x86_64").of(torch.release) if PYPI in build.where
        ]
        if not on_pypi:
            return False
        runtime, pypi_runtime = runtime_version(torch.variant), runtime_version(on_pypi[0].variant)
        if not runtime or not pypi_runtime:
            return False
        needs_newer_driver = runtime[0] > pypi_runtime[0]
        # Of the newest releases, only PyPI's variant is sure to be there for every platform and companion.
        may_be_missing = runtime != pypi_runtime and torch.version > self._matrix.complete_through("torch")
        return needs_newer_driver or may_be_missing


def _installable_wheels(
    builds: Sequence[Build], variant: str, target: Target, matrix: Matrix, *, yanked: bool
) -> list[Build]:
    return [
        build
        for build in builds
        if build.variant in (variant, _NO_GPU_CODE)
        and not build.from_source
        and (yanked or not build.yanked)
        and installable(build, target, matrix)
    ]


def _index_first(build: Build) -> tuple[bool, bool]:
    return PYPI in build.where, not build.label


def _seen_first(solutions: Iterator[Solution]) -> Iterator[Solution]:
    """Hold back the solutions whose torch is only inferred to exist, until all the others have been yielded."""
    inferred = []
    for solution in solutions:
        if is_doubtful(solution.torch.evidence) and not solution.on_pypi:
            inferred.append(solution)
        else:
            yield solution
    yield from inferred
