"""Which releases some packages can take beside one release of torch, and what they then demand of its companions."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix
from torchready.model.requirement import RequirementLine
from torchready.resolve.backtracking import Choices, TooManyTries, Wanted, search_for
from torchready.resolve.fallbacks import find_fallbacks
from torchready.resolve.offers import Offer, Offers, Specifiers, admits, beyond_torch, specifiers_of, unlisted
from torchready.resolve.others import Demand, OtherPackage
from torchready.resolve.wanted import others_in, wanted_by


class Beside(NamedTuple):
    """The packages that go with one release of torch."""

    others: Mapping[str, OtherPackage]
    """Those that were asked for, and those that they pull in."""
    companions: Mapping[str, str]
    """The specifier that they put on each companion which they pull in. It is empty where any release will do."""
    moved: frozenset[str] = frozenset()
    """The packages whose own specifier is not met."""


def beside_torch(
    torch: str,
    others: Mapping[str, OtherPackage],
    target: Target,
    matrix: Matrix,
    *,
    may_move: bool = False,
    lines: Sequence[RequirementLine] = (),
) -> Beside | None:
    """Return the newest releases that admit a torch, or None if there are none but those of a fall-back.

    `lines` are a route's, of which the constraints and overrides count. With `may_move`, a package whose specifier
    stands in the way loses it.
    """
    roots = {name: other for name, other in others.items() if other.with_dependencies and not other.required_by}
    offers = Offers(
        target,
        matrix,
        partial(_family_offers, torch, target, matrix),
        recorded={name: other.recorded for name, other in others.items() if other.recorded},
        not_from_index={name for name, other in others.items() if not other.from_index},
    )
    limits = wanted_by([line for line in lines if line.constraint], target, offers)
    moved: frozenset[str] = frozenset()
    while True:
        try:
            search, outcome = search_for(_wanted(torch, roots, limits, moved), offers)
        except TooManyTries:
            return None
        if isinstance(outcome, Choices):
            falls_back = any(find_fallbacks(search, outcome, matrix))
            return None if falls_back else _beside(outcome, others, offers, moved)
        sides = (outcome.demand, *outcome.against) if outcome else ()
        blamed = [(*side.path, side.name)[0] for side in sides]
        movable = [name for name in blamed if name in roots and roots[name].specifier and name not in moved]
        if not may_move or not movable:
            return None
        moved |= {movable[0]}


def _wanted(torch: str, roots: Mapping[str, OtherPackage], limits: Wanted, moved: frozenset[str]) -> Wanted:
    asked = [
        Demand(name, "" if name in moved else other.specifier, other.extras, line=other.line)
        for name, other in roots.items()
    ]
    # The caller moves the lines of torch and its companions, so those limit nothing here.
    kept = [limit for limit in limits.lines if limit.name != "torch" and limit.name not in moved]
    return limits._replace(lines=[Demand("torch", f"=={torch}"), *asked, *kept])


def _beside(choices: Choices, asked: Mapping[str, OtherPackage], offers: Offers, moved: frozenset[str]) -> Beside:
    others = {name: other for name, other in asked.items() if not other.with_dependencies}
    for name, other in others_in(choices, offers).items():
        others[name] = other._replace(specifier=asked[name].specifier) if name in moved else other
    companions = {}
    for name, demands in choices.demands.items():
        if name in asked and name in offers.matrix.family:
            others[name] = asked[name]._replace(release=choices.chosen[name].release)
        pulling = [demand for demand in demands if demand.by]
        if pulling and name != "torch" and name in offers.matrix.family:
            companions[name] = ",".join(specifiers_of(pulling))
    return Beside(others, companions, moved)


def _family_offers(torch: str, target: Target, matrix: Matrix, name: str, specifiers: Specifiers) -> Iterator[Offer]:
    if name == "torch":
        if admits(specifiers, torch):
            yield Offer(torch, _needed_by(torch, target, matrix))
        return
    package = matrix.packages[name]
    admitted = [release for release in reversed(package.paired_versions) if admits(specifiers, release)]
    if not admitted:
        yield from unlisted(specifiers)
    for release in admitted:
        known = package.release(release, target.platform)
        if known.works_with(torch) and not (known.predates_torch_pin and len(admitted) > 1):
            yield Offer(release, beyond_torch(name, release, matrix))


def _needed_by(torch: str, target: Target, matrix: Matrix) -> tuple[str, ...]:
    """Return what any build of a release requires, such as its triton."""
    python = target.python.version if target.python else None
    builds = matrix.builds("torch", target.platform).of(torch)
    needs = (need for build in builds for need in matrix.packages.dependencies_of(build, target.platform, python))
    return tuple(dict.fromkeys(str(need) for need in needs if not need.index_only))
