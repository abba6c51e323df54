"""Predicts an install in which other packages have a say in which torch comes."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from torchready.matrix.builds import EVERY_RELEASE_PLATFORM, Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.published import ReleaseGroup
from torchready.matrix.values import satisfies
from torchready.model.requirement import PYPI_BY_NAME
from torchready.resolve.backtracking import Choices, Search, TooManyTries, Wanted
from torchready.resolve.candidates import CandidateFinder
from torchready.resolve.earlier_searches import search_once
from torchready.resolve.failures import ResolutionFailure, Unpredictable, diagnose
from torchready.resolve.fallbacks import find_fallbacks
from torchready.resolve.lockfiles import locked_requirements
from torchready.resolve.offers import Offer, Offers, Specifiers, admits, beyond_torch, unlisted
from torchready.resolve.others import Demand, DemandClash
from torchready.resolve.prediction import Prediction
from torchready.resolve.recorded import names_directly
from torchready.resolve.requirements import MergedRequirement, exact_version, merged_requirement
from torchready.resolve.universal import locking_machine
from torchready.resolve.wanted import in_locking_order, others_in, wanted_by
from torchready.resolve.wheels import WheelResolver, is_predictable

ResolveFamily = Callable[[Prediction, WheelResolver], Prediction]
Complete = Callable[[MergedRequirement], MergedRequirement]


class _Outcome(NamedTuple):
    search: Search
    choices: Choices
    clashes: tuple[DemandClash, ...]


def resolve_with_dependents(
    asked: Prediction,
    resolver: WheelResolver,
    recorded: Mapping[str, ReleaseGroup],
    resolve_family: ResolveFamily,
    complete: Complete,
) -> Prediction:
    """Choose every followed package's release, and then the wheels of torch's family within their demands.

    `complete` adds what the route's settings say to the requirement of a package that is pulled in.
    """
    route, matrix = resolver.route, resolver.matrix
    offers = Offers(
        resolver.target,
        matrix,
        _FamilyOffers(asked, resolver, complete),
        recorded,
        not_from_index=_not_from_index(asked, resolver),
        with_dependencies=route.root.with_dependencies,
        ignores_python_caps=route.profile.ignores_python_caps,
        needs_files=not route.root.locks,
        building=route.building,
        needs_pin=bool(route.root.published_before),
    )
    wanted = wanted_by([line for line in route.lines if offers.follows(line.name)], resolver.target)
    if route.root.locks:
        wanted = in_locking_order(wanted, route.profile, offers)
    try:
        outcome = _search(wanted, offers, resolver)
    except TooManyTries:
        if "torch" not in asked.requirements:
            return asked
        reason = "the other packages have too many combinations of versions to try"
        return asked._replace(unknown=Unpredictable(asked.requirements["torch"], reason))
    if outcome is None:
        return resolve_family(asked, resolver)

    choices = outcome.choices
    requirements = _requirements(asked, choices, resolver, complete)
    demands = tuple(
        demand
        for name in requirements
        for demand in choices.demands.get(name, ())
        if demand.by and demand.specifier and not matrix.packages[demand.by].has_index_builds
    )
    asked = asked._replace(requirements=requirements, others=others_in(choices, offers), demands=demands)
    if not requirements:
        return asked
    if outcome.clashes and (refused := _refused(asked, outcome.clashes, resolver, resolve_family)):
        return refused

    chosen = {name: release for name in requirements if (release := choices.chosen.get(name, Offer(None)).release)}
    # `select_releases` sees by itself what a companion requires of torch.
    unseen = [demand for demand in demands if demand.name != "torch" or demand.by not in matrix.family]
    narrowed = {name: _narrowed(requirement, unseen, matrix) for name, requirement in requirements.items()}
    prediction = resolve_family(asked._replace(requirements=narrowed), resolver._replace(chosen=chosen))
    fallbacks = () if prediction.failure else tuple(find_fallbacks(outcome.search, choices, matrix))
    return prediction._replace(requirements=requirements, fallbacks=fallbacks)


def _search(wanted: Wanted, offers: Offers, resolver: WheelResolver) -> _Outcome | None:
    """Search until there are choices, each time without the demand that clashed, so that one clash hides no other."""
    patience = resolver.route.profile.conflicts_before_reordering
    clashes: list[DemandClash] = []
    while True:
        search, found = search_once(wanted, offers, patience)
        if isinstance(found, Choices):
            return _Outcome(search, found, tuple(clashes))
        if found is None or (found.demand.by, found.demand.name) in wanted.waived:
            return None
        clashes.append(found)
        # A package that pins torch pins its companions to match, and that is the same clash.
        names = offers.matrix.family if found.demand.name in offers.matrix.family else [found.demand.name]
        wanted = wanted._replace(waived=wanted.waived | {(found.demand.by, name) for name in names})


def _refused(
    asked: Prediction, clashes: tuple[DemandClash, ...], resolver: WheelResolver, resolve_family: ResolveFamily
) -> Prediction | None:
    """Return the prediction of an install that fails. A fault of torch's family by itself keeps its own explanation."""
    family = resolver.matrix.family
    own = resolve_family(asked, resolver)
    if own.failure is None:
        return asked._replace(failure=ResolutionFailure("conflict", asked.requirements["torch"]), clashes=clashes)
    beyond = tuple(
        clash
        for clash in clashes
        if any((*side.path, side.name)[0] not in family for side in (clash.demand, *clash.against) if side.path)
    )
    return own._replace(clashes=beyond)


def _narrowed(requirement: MergedRequirement, demands: list[Demand], matrix: Matrix) -> MergedRequirement:
    """Add the demands on a package to its requirement, the strictest first, but for those that then change nothing."""
    own = [demand for demand in demands if demand.name == requirement.name]
    if not own or requirement.is_pinned:
        return requirement
    own.sort(key=lambda demand: (not exact_version(demand.specifier), demand.specifier.startswith(">")))
    requirement = requirement.narrowed(own[0].specifier)._replace(demanded_by=own[0].by)
    releases = matrix.builds(requirement.name, EVERY_RELEASE_PLATFORM).releases
    for demand in own[1:]:
        if any(requirement.admits(release) and not satisfies(release, demand.specifier) for release in releases):
            requirement = requirement.narrowed(demand.specifier)
    return requirement


def _requirements(
    asked: Prediction, choices: Choices, resolver: WheelResolver, complete: Complete
) -> dict[str, MergedRequirement]:
    """Return the requirements of torch's family, with those that the chosen releases pull in, torch first."""
    requirements = {
        name: requirement
        for name, requirement in asked.requirements.items()
        if name in choices.chosen or not _is_not_pulled_in(requirement, choices, resolver)
    }
    for name in choices.demands:
        if name in resolver.matrix.family and name not in requirements:
            requirements[name] = complete(merged_requirement(name, asked.lines, choices.cause(name).line))
    if "torch" not in requirements:
        return {}
    return {"torch": requirements["torch"], **requirements}


def _is_not_pulled_in(requirement: MergedRequirement, choices: Choices, resolver: WheelResolver) -> bool:
    """Tell whether only other releases of its dependent require a package. Else it may come indirectly."""
    dependent = requirement.via.name if requirement.via else ""
    if dependent not in choices.chosen or resolver.route.locked:
        return False
    return any(names_directly(group, requirement.name) for group in resolver.matrix.packages[dependent].published)


def _not_from_index(asked: Prediction, resolver: WheelResolver) -> set[str]:
    """Return the packages that come from a URL, or that uv's sources take from a repository, a folder or a wheel."""
    names = {line.name for line in asked.lines if line.url}
    for option in resolver.route.options:
        is_bound = option.kind == "bound-index" and option.package and resolver.target.applies(option.marker)
        if is_bound and option.value != PYPI_BY_NAME and not resolver.matrix.indexes.is_pypi(option.value):
            names.add(option.package)
    return names


class _FamilyOffers:
    """The releases of torch and its companions that a route's sources have."""

    def __init__(self, asked: Prediction, resolver: WheelResolver, complete: Complete) -> None:
        self._asked = asked
        self._target = resolver.target
        self._resolver = resolver.elsewhere(locking_machine(resolver)) if resolver.route.root.locks else resolver
        self._complete = complete
        self._finders: dict[tuple[str, str | None], tuple[CandidateFinder, bool]] = {}
        self._offers: dict[tuple[CandidateFinder, str], Offer] = {}

    def __call__(self, name: str, specifiers: Specifiers) -> Iterator[Offer]:
        finder, is_known = self._finder(name, exact_version(",".join(specifiers)))
        releases = [release for release in finder.releases if admits(specifiers, release)]
        if finder.named_wheel and not releases:
            return
        if not releases or not (is_known or finder.requirement.is_pinned):
            yield from unlisted(specifiers)
            return
        for release in releases:
            if (finder, release) not in self._offers:
                candidate = finder.best(release)
                build = candidate.build if candidate else None
                requires = self._requires(finder, release, build)
                self._offers[finder, release] = Offer(release, requires, build is not None or not is_known)
            yield self._offers[finder, release]

    def _finder(self, name: str, pinned: str | None) -> tuple[CandidateFinder, bool]:
        """Return a finder, and whether the matrix holds all that it could find. A pin admits a yanked release too."""
        if (name, pinned) not in self._finders:
            requirement = self._requirement(name)
            if pinned and not requirement.is_pinned:
                requirement = requirement.narrowed(f"=={pinned}")
            finder = self._resolver.finder(requirement, self._asked.sources)
            locked = locked_requirements(
                {name: requirement}, self._resolver.route.locked, self._asked.sources, self._target
            )
            if name in locked and (release := locked[name].exact):
                finder = finder.starting_at(release)
            self._finders[name, pinned] = finder, self._is_known(finder)
        return self._finders[name, pinned]

    def _requirement(self, name: str) -> MergedRequirement:
        """Return what the lines ask, without a range: the search applies that, and tells when it is to blame."""
        requirement = self._asked.requirements.get(name) or self._complete(merged_requirement(name, self._asked.lines))
        if requirement.label or not requirement.lines:
            return requirement
        return self._complete(requirement._replace(specifier=""))

    def _is_known(self, finder: CandidateFinder) -> bool:
        if finder.package.has_index_builds:
            return not isinstance(diagnose(finder, self._requirement("torch")), Unpredictable)
        return is_predictable(finder) or all(source.kind == "pypi" for source in finder.sources.all)

    def _requires(self, finder: CandidateFinder, release: str, build: Build | None) -> tuple[str, ...]:
        name, matrix, target = finder.requirement.name, finder.matrix, self._target
        if name == "torch":
            python = target.python.version if target.python else None
            needs = matrix.packages.dependencies_of(build, target.platform, python) if build else []
            return tuple(str(need) for need in needs if not need.index_only)
        if build and build.from_source:
            return ("torch",)
        return (f"torch{finder.release(release).specifier_for('torch')}", *beyond_torch(name, release, matrix))
