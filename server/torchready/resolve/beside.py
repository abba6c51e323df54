"""Which releases some packages can take beside one release of torch, and what they then demand of its companions."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from torchready.backends.target import Target, platform_target
from torchready.matrix.matrix import Matrix
from torchready.matrix.published import ReleaseGroup
from torchready.model.machine import Python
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
    roots = [other for other in others.values() if other.with_dependencies and not other.required_by]
    limits = wanted_by([line for line in lines if line.constraint], target)
    question = _Question(
        roots=tuple(Demand(other.name, other.specifier, other.extras) for other in roots),
        limits=limits._replace(lines=tuple(limit._replace(line=None) for limit in limits.lines)),
        recorded=tuple(
            (name, other.recorded.versions, other.recorded.requires) for name, other in others.items() if other.recorded
        ),
        not_from_index=frozenset(name for name, other in others.items() if not other.from_index),
        platform=target.platform,
        python=target.python,
    )
    answer = _answer(torch, question, matrix, may_move)
    return answer._replace(others=_as_asked(answer.others, others)) if answer else None


class _Question(NamedTuple):
    """All that an answer depends on. It has no places in files, so that the answer outlives an edit."""

    roots: tuple[Demand, ...]
    limits: Wanted
    recorded: tuple[tuple[str, tuple[str, ...], tuple[str, ...] | None], ...]
    not_from_index: frozenset[str]
    platform: str
    python: Python | None


@lru_cache(maxsize=2048)
def _answer(torch: str, question: _Question, matrix: Matrix, may_move: bool) -> Beside | None:
    target = platform_target(question.platform, question.python)
    recorded = {name: ReleaseGroup(versions, requires) for name, versions, requires in question.recorded}
    offers = Offers(target, matrix, partial(_family_offers, torch, target, matrix), recorded, question.not_from_index)
    limited = {root.name for root in question.roots if root.specifier}
    moved: frozenset[str] = frozenset()
    while True:
        try:
            search, outcome = search_for(_wanted(torch, question, moved), offers)
        except TooManyTries:
            return None
        if isinstance(outcome, Choices):
            falls_back = any(find_fallbacks(search, outcome, matrix))
            return None if falls_back else _beside(outcome, offers, moved)
        sides = (outcome.demand, *outcome.against) if outcome else ()
        blamed = [(*side.path, side.name)[0] for side in sides]
        movable = [name for name in blamed if name in limited - moved]
        if not may_move or not movable:
            return None
        moved |= {movable[0]}


def _wanted(torch: str, question: _Question, moved: frozenset[str]) -> Wanted:
    roots = [root._replace(specifier="") if root.name in moved else root for root in question.roots]
    # The caller moves torch's own lines, so those limit nothing here.
    limits = [limit for limit in question.limits.lines if limit.name not in ("torch", *moved)]
    return question.limits._replace(lines=[Demand("torch", f"=={torch}"), *roots, *limits])


def _beside(choices: Choices, offers: Offers, moved: frozenset[str]) -> Beside:
    others, companions = dict(others_in(choices, offers)), {}
    for name, demands in choices.demands.items():
        if name == "torch" or name not in offers.matrix.family:
            continue
        if not choices.cause(name).path:
            others[name] = OtherPackage(name, choices.chosen[name].release)
        if pulling := [demand for demand in demands if demand.by]:
            companions[name] = ",".join(specifiers_of(pulling))
    return Beside(others, companions, moved)


def _as_asked(found: Mapping[str, OtherPackage], asked: Mapping[str, OtherPackage]) -> dict[str, OtherPackage]:
    """Give the packages their lines and specifiers, and add those whose requirements do not count."""
    others = {name: other for name, other in asked.items() if not other.with_dependencies}
    for name, other in found.items():
        if root := asked.get((*other.required_by, name)[0]):
            specifier = root.specifier if root.name == name else other.specifier
            others[name] = other._replace(line=root.line, specifier=specifier)
    return others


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
